"""The smallest changes that would reverse an adverse prediction."""
