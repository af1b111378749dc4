"""What a fit minimises, with its derivatives."""
