"""Tables of users' data: reading files and frames, interpreting cells, and writing results."""
