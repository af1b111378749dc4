"""Subcommands that put a model to work, here or in another system."""
