"""Fitting a recipe to cohorts."""
