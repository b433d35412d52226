"""What a key may do. Apart from `keys`, so that `--help` need not import the database."""

from enum import StrEnum

DEFAULT_PER_MINUTE = 60_000


class Scope(StrEnum):
    FORECAST = "forecast"
    AUDIT = "audit"
