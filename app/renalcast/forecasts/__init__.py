"""The one use case: a request in, an answer out."""
