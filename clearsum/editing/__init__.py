"""Make a new model from an old one: edit it, band it, or refit it. It needs no torch."""
