"""What every stage of a fit runs on: bags, batches, the optimiser and the device."""
