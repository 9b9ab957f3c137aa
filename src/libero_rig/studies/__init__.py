"""Studies: each is a plan of episodes and a reading of their results."""
