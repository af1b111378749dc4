"""The papers' smooth components: soft trees, and hierarchical lattices where monotone."""
