"""What the data demands beyond the smooth shapes: steps, kinks, spikes, corners and grain."""
