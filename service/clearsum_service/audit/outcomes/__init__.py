"""What happened after a decision. docs/outcomes.md describes how outcomes are sent and kept."""
