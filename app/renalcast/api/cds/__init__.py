"""The CDS Hooks door: its routes, calls, prefetch, cards and client tokens."""
