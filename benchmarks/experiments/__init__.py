"""The published experiments, through recipes and the public engine."""
