"""The database: the record of requests, keys and live calibration."""
