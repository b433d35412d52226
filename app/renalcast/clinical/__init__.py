"""Signals, units, histories, plans and staging: plain values, with no I/O and no torch."""
