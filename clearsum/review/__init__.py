"""How well a model does on rows: outcomes, metrics and drift."""
