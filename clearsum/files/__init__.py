"""Read users' files as tables, and write results."""
