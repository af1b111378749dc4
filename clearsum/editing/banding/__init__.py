"""Turn curves into steps."""
