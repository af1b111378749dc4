"""What Prometheus is told: traffic, unusual values, scores and drift."""
