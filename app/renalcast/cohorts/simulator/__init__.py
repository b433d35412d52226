"""A synthetic ward whose counterfactuals are known. It shares no code with the model."""
