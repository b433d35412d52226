"""From a request to a `Case`: checked against a model's vocabulary, in the model's units."""

from renalcast.forecasts.intake.case import Case, DisplayUnit
from renalcast.forecasts.intake.reading import read_request

__all__ = ["Case", "DisplayUnit", "read_request"]
