"""Subcommands that examine a model or its logged decisions."""
