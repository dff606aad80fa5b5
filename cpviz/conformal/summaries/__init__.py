"""What is kept of a prediction and its labels: counts over the grid of thresholds."""
