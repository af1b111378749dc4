"""Batch jobs over REST: their folders, and the processes that run them."""
