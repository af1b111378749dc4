"""From the user's table to features, a target and weights."""
