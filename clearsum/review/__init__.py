"""How well a model does: metrics, drift, fairness, and one model against another."""
