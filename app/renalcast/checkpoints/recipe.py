"""A recipe: the signals and treatments of a model, its priors, its training and its checks."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from renalcast.bundled import RECIPES_DIR
from renalcast.cgp.layout import Layout
from renalcast.cgp.spec import Clearance, Effect, ModelSpec, Part, parts_of, require_known
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.errors import InvalidRecipe
from renalcast.policy.settings import ConfoundingSettings


class Ahead(Part):
    """Also score forecasts from `hours[0]` to `hours[1]` ahead, on this many origins a step."""

    hours: tuple[PositiveFloat, PositiveFloat]
    batch_size: PositiveInt = 64
    # The weight of the main signal's CRPS, against 1 for its log density.
    crps_weight: NonNegativeFloat = 0.0
    # In place of the training's own: each result is now scored from many origins.
    prior_weight: PositiveFloat = 1.0
    # Where more of the stays were treated, the likelihood alone is fitted.
    max_treated_share: float = Field(default=0.05, ge=0, le=1)


class Training(Part):
    # L-BFGS suits a linear model on a cohort of no more than `batch_size` stays.
    optimiser: Literal["adam", "lbfgs"] = "adam"
    steps: PositiveInt = 400
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 0.05
    # Over 1 where a stay's results say less than the model takes them to, as real ones do.
    prior_weight: PositiveFloat = 1.0
    # How much each signal's results count in the objective. Unlisted signals count 1.
    signal_weights: dict[str, NonNegativeFloat] = Field(default={})
    # Where a source never records treatment, stop reading a stay once its main signal gets here.
    unrecorded_treatment_above: float | None = None
    ahead: Ahead | None = None


class Expectation(Part):
    plan: str
    hour: NonNegativeFloat
    signal: str | None = None
    # `lower`, `upper` and `width` are those of the 90% band.
    statistic: Literal["median", "lower", "upper", "width"] = "median"
    above: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _check_bounded(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("give `above`, `below` or both")
        return self


class PastRun(Part):
    kind: str
    start_hours: float
    end_hours: float


class BedsideCase(Part):
    """A history whose forecast any clinician could predict. Hours count from the forecast."""

    name: str
    patient: dict[str, Any] = Field(default={})
    results: dict[str, tuple[float, ...]]
    every_hours: PositiveFloat = 12.0
    last_result_hours: float = 0.0
    admitted_hours: float | None = None
    treatments: tuple[PastRun, ...] = ()
    # Each plan's treatments, as a request states them.
    plans: dict[str, tuple[dict[str, Any], ...]] = Field(default={"none": ()})
    expect: tuple[Expectation, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_plans(self) -> Self:
        require_known([expected.plan for expected in self.expect], self.plans, "plan")
        return self


class Recipe(Part):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    description: str = ""
    vocabulary: Vocabulary
    model: ModelSpec
    training: Training = Training()
    confounding: ConfoundingSettings = ConfoundingSettings()
    cases: tuple[BedsideCase, ...] = ()

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        signals, kinds = self.vocabulary.signals, self.vocabulary.treatments
        if not kinds:
            raise ValueError("declare at least one kind of treatment")
        require_known([self.vocabulary.main_signal, *self.model.signals], signals, "signal")
        require_known([*signals, *self.training.signal_weights], self.model.signals, "model of")
        if self.vocabulary.max_result_age_hours > self.vocabulary.window_hours:
            raise ValueError("max_result_age_hours must be within window_hours")
        ahead, reach_h = self.training.ahead, self.vocabulary.window_hours - self.model.cell_hours
        if ahead and not ahead.hours[0] < ahead.hours[1] <= reach_h:
            raise ValueError(f"training.ahead.hours must rise, and stay within {reach_h:g}")
        if self.model.knots_hours[-1] < 168:
            raise ValueError(
                "knots_hours must reach 168, the longest horizon a request may ask for"
            )
        for name, signal in self.model.signals.items():
            if signal.link == "log" and signals[name].plausible[0] + signal.shift <= 0:
                raise ValueError(f"{name} can be 0 or less, so its log link needs a larger shift")
        for part in parts_of(self.model).values():
            if isinstance(part, Clearance):
                require_known(part.treatments, kinds, "kind")
                require_known(kinds, part.treatments, "clearance by")
            elif isinstance(part, Effect):
                require_known(part.potency, kinds, "kind")
        return self

    def layout(self) -> Layout:
        return Layout(self.model, tuple(self.vocabulary.treatments), self.vocabulary.window_hours)


def load_recipe(name_or_file: str | Path) -> Recipe:
    """A bundled recipe by name, or any TOML file."""
    bundled = {path.stem: path for path in sorted(RECIPES_DIR.glob("*.toml"))}
    path = bundled.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise InvalidRecipe(f"{name_or_file} is neither a file nor one of: {', '.join(bundled)}")
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidRecipe(f"{path} is not TOML in UTF-8: {error}") from None
    except ValidationError as error:
        raise InvalidRecipe(f"{path}: {first_fault(error)}") from None


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    return f"{place}: {fault['msg']}" if place else fault["msg"]
