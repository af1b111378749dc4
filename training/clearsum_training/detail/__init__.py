"""What the data demands beyond the smooth shapes: steps, kinks and single levels."""
