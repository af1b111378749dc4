"""The graph's arithmetic as machine code, which scores large batches with the graph's own bits."""
