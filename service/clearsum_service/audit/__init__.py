"""The decision log. docs/decision-log.md describes its stores and its format."""
