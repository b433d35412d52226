"""Recipes, and saving, loading and verifying the models fitted from them."""
