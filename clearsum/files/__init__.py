"""Read users' files as frames, and write results."""
