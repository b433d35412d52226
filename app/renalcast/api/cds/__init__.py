"""What the CDS Hooks door needs: its calls, prefetch, cards and client tokens."""
