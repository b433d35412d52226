"""The counterfactual Gaussian process: tensors in, tensors out, and nothing about kidneys."""
