"""The signals and kinds of treatment that a model knows, as its recipe declares them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat


class Declared(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Signal(Declared):
    unit: str
    plausible: tuple[float, float]
    # Charted as volumes or rates over a span, as urine is. `unit` is then the rate's.
    collected: bool = False
    danger_above: float | None = None
    danger_below: float | None = None
    # A latest result that got worse no faster than this is never doubted. A fall is negative.
    fastest_worsening_per_day: float | None = None


class TreatmentKind(Declared):
    label: str
    # Runs until stopped, as CRRT does, where others come in sessions.
    continuous: bool = False
    usual_hours: PositiveFloat | None = None
    max_hours: PositiveFloat | None = None
    # A dose given at an instant (`end` equals `start`) acts for this long.
    acts_for_hours: PositiveFloat | None = None
    intensity: Literal["effluent_ml_kg_h", "blood_flow_ml_min", "amount"] | None = None
    usual_intensity: PositiveFloat = 1.0
    # Dose = (intensity / usual_intensity) ** intensity_power.
    intensity_power: PositiveFloat = 1.0


class Vocabulary(Declared):
    main_signal: str
    signals: dict[str, Signal]
    treatments: dict[str, TreatmentKind]
    # Results older than this inform the baseline only.
    window_hours: PositiveFloat
    # A forecast needs a result for the main signal at least this recent.
    max_result_age_hours: PositiveFloat
    min_age_years: float = 0.0
    needs_admission_time: bool = False
    # Whether all kinds are one therapy, so that overlapping runs of different kinds never add up.
    one_treatment_at_a_time: bool = False
