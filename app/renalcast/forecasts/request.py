"""The body of a forecast request: its shape and its limits.

What depends on the model (signals, units, kinds, plausible values) is checked in `intake`.
"""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Discriminator, Field, Tag, field_validator, model_validator

from renalcast.forecasts.example import EXAMPLE_REQUEST
from renalcast.forecasts.fields import Flag, Name, Number, Positive, Strict, Text, Time, parse_body

MAX_HORIZON_HOURS = 168
MAX_MEASUREMENTS = 50_000
MAX_TREATMENTS = 2_000
MAX_PLANS = 64
MAX_POINTS = 2_100
MAX_PLANNED_TREATMENTS = 200
MAX_RULES = 8
MAX_RULE_CHECKS = 400

Hour = Annotated[Number, Field(ge=0, le=MAX_HORIZON_HOURS)]


def _word_or_other(value: object) -> str:
    return "<word>" if isinstance(value, str) else "<other>"


class Quantity(Strict):
    value: Number
    unit: Text


class PatientDetails(Strict):
    """Leave out what is unknown. The answer says what was assumed in its place."""

    id: Name | None = None
    """Your own identifier, for finding this patient's records. Prefer a pseudonym."""
    age_years: Annotated[Number, Field(ge=0)] | None = None
    sex: Literal["female", "male", "other", "unknown"] | None = None
    weight_kg: Positive | None = None
    esrd: Flag | None = None
    """End-stage renal disease, or long-term dialysis."""
    baseline_creatinine: Quantity | None = None
    """The usual creatinine before this illness."""
    admitted_at: Time | None = None
    covariates: dict[Name, Number] = Field(default_factory=dict, max_length=64)
    """Numbers that a site's own recipe reads, by name."""


class Measurement(Strict):
    time: Time
    """When the specimen was taken, or the collection ended."""
    signal: Name
    """One of the model's signals, such as `creatinine`. Others are left out and listed."""
    value: Number
    unit: Text | None = None
    start: Time | None = None
    """When a urine collection began. Without it, it counts from the entry before."""
    id: Name | None = None
    """Identical entries count once, unless their ids differ."""


class Dosed(Strict):
    kind: Name
    """One of the model's kinds of treatment, such as `ihd`, `sled`, `crrt` or `pd`."""
    effluent_ml_kg_h: Positive | None = None
    """The intensity of CRRT."""
    blood_flow_ml_min: Positive | None = None
    """The intensity of a session."""
    amount: Positive | None = None
    """The size of a dose, for a model whose treatments come in amounts."""


class PastTreatment(Dosed):
    start: Time
    end: Time | None
    """Null means still running at `as_of`. For a dose it equals `start`."""
    id: Name | None = None


class PatientHistory(Strict):
    measurements: list[Measurement] = Field(max_length=MAX_MEASUREMENTS, fail_fast=True)
    treatments: list[PastTreatment] = Field(max_length=MAX_TREATMENTS, fail_fast=True)
    """Every treatment so far. An empty list says that there was none."""
    treatments_known_since: Time | None = None
    """The patient was treated before this, at unknown times. Earlier results give the baseline."""


class Prescription(Dosed):
    """An intensity that is left out is the patient's last of that kind, or else the usual one."""

    duration_hours: Annotated[
        Annotated[Annotated[Number, Field(ge=0)] | None, Tag("<other>")]
        | Annotated[Literal["usual"], Tag("<word>")],
        Discriminator(lambda hours: "<word>" if hours == "usual" else "<other>"),
    ] = "usual"
    """Null means throughout. Left out, a session lasts its usual time and CRRT runs throughout."""


class PlannedTreatment(Prescription):
    start_hours: Annotated[Number, Field(ge=0)] = 0.0
    """Hours after `as_of`."""
    repeat_every_hours: Positive | None = None
    """From one start to the next, until the last hour of the forecast."""


class Limit(Strict):
    """A level of one signal. Give either `above` or `below`."""

    signal: Name
    above: Number | None = None
    below: Number | None = None
    unit: Text | None = None

    @model_validator(mode="after")
    def _has_one_side(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("give exactly one of above and below")
        return self


class PlanRule(Strict):
    """Check a signal on a schedule, and act whenever the result is beyond a level."""

    every_hours: Positive
    condition: Limit = Field(alias="if")
    then: Annotated[
        Annotated[Prescription, Tag("<other>")] | Annotated[Literal["stop"], Tag("<word>")],
        Discriminator(_word_or_other),
    ]
    first_check_hours: Annotated[Number, Field(ge=0)] | None = None
    """By default, `every_hours`."""
    min_gap_hours: Annotated[Number, Field(ge=0)] = 0.0
    """The least time from the last start of this kind of treatment until the rule acts."""


class CandidatePlan(Strict):
    """From `as_of` on, only this plan's treatments happen."""

    name: Name | None = None
    treatments: list[PlannedTreatment] = Field(max_length=MAX_PLANNED_TREATMENTS, fail_fast=True)
    """An empty list means no treatment, and stops one that is running."""
    rules: list[PlanRule] = Field(default_factory=list, max_length=MAX_RULES, fail_fast=True)
    usual_care: Flag = False
    """Treat as the doctors in the model's training data did. Takes no treatments or rules."""


class SensitivityOptions(Strict):
    """How each contrast of the main signal moves under hidden confounding."""

    strengths: list[Number] | None = Field(default=None, min_length=1, max_length=9, fail_fast=True)
    """By default five, from the model's largest negative strength to its largest positive."""
    hour: Hour | None = None
    """By default the last hour at which the contrast is at least half its greatest size."""
    margin: Annotated[Number, Field(ge=0)] = 0.0
    """The least difference that matters, in the unit that the main signal comes back in."""


class ForecastOptions(Strict):
    """What is asked, whichever way the patient's record arrives."""

    model: Name | None = None
    """`name` or `name@version`. By default `kidney`, or the only model loaded."""
    as_of: Time | None = None
    """Hour 0 of the forecast; by default, now. Nothing after it informs the forecast."""
    plans: list[CandidatePlan] | None = Field(
        default=None, min_length=1, max_length=MAX_PLANS, fail_fast=True
    )
    """By default no dialysis, against continuing a running CRRT or else a session and CRRT."""
    horizon_hours: Annotated[Positive, Field(le=MAX_HORIZON_HOURS)] = 72.0
    step_hours: Positive = 1.0
    at_hours: list[Hour] | None = Field(
        default=None, min_length=1, max_length=MAX_POINTS, fail_fast=True
    )
    """The hours to forecast, in place of `horizon_hours` and `step_hours`."""
    levels: list[Annotated[Number, Field(gt=0, lt=1)]] = Field(
        default_factory=lambda: [0.5, 0.9], max_length=20, fail_fast=True
    )
    """The share of outcomes that each band covers; by default 0.5 and 0.9."""
    signals: list[Name] | None = Field(default=None, min_length=1, max_length=32, fail_fast=True)
    """The signals to forecast; by default the model's main one."""
    thresholds: list[Limit] = Field(default_factory=list, max_length=32, fail_fast=True)
    """Levels whose chance of being passed is wanted."""
    sensitivity: SensitivityOptions | None = None
    """Asks for the full analysis, which also rereads this patient's own past treatment."""
    what_if: Flag = False
    """The history was edited or made up, so this forecast is left out of live calibration."""

    @field_validator("as_of")
    @classmethod
    def _leaves_room(cls, as_of: datetime | None) -> datetime | None:
        if as_of is not None and as_of.year in (1, 9999):
            raise ValueError("must be in the years 2 to 9998")
        return as_of


class ForecastRequest(ForecastOptions):
    """A patient's history, and the plans to compare."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_REQUEST]})

    patient: PatientDetails | None = None
    history: PatientHistory


def parse_request(data: bytes | str | dict[str, Any]) -> ForecastRequest:
    """Read a request from JSON text or its parsed form. Raises `InvalidRequest`."""
    return parse_body(ForecastRequest, data)
