"""From records to decisions: the models on offer, and the batches that score with them."""
