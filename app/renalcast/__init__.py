"""Counterfactual creatinine forecasts under stated dialysis plans. Research use only."""
