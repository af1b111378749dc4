"""Subcommands that write a model file."""
