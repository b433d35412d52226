"""Live calibration in a worker: the background scoring, its gauges and its routes."""
