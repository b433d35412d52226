"""Apart from `confounding`, so that reading a recipe need not import torch."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from renalcast.cgp.spec import Part


class ConfoundingSettings(Part):
    """The `[confounding]` table of a recipe."""

    # The shape's time constants; by default 1/32 and 1/4 of the model's window.
    rise_hours: NonNegativeFloat | None = None
    fade_hours: PositiveFloat | None = None
    # The greatest strength considered: by default 1 on a log scale, else 2 standard deviations.
    largest: PositiveFloat | None = None
    # Each of two refits takes this share of the main fit's steps. 0 skips them.
    refit_share: Annotated[float, Field(ge=0, le=1)] = 0.25
