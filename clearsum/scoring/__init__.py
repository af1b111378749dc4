"""From users' rows to scores, attributions and reasons."""
