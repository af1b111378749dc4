"""Fit a correction to the tables that a model already has."""
