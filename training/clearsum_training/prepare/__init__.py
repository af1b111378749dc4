"""From the user's frame to features, a target and weights."""
