"""Reading, importing and simulating training data."""
