"""What users' values mean: frames of rows, and their cells as numbers, levels or dates."""
