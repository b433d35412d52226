"""Live calibration: scoring served forecasts by the results in later requests."""
