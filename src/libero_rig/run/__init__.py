"""Schedule episodes and store their outcomes."""
