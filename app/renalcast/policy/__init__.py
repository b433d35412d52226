"""How doctors measure and treat, what the training data held, and what if they knew more."""
