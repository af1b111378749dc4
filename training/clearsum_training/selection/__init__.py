"""Which components the model gets: GRAND-SLAMIN's screening and gates, and then evidence."""
