"""Supervised forecasters to compare with. Each sees what the model sees, the plan included."""
