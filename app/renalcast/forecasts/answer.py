"""The answer's shape. These are plain dicts, so that one fast call turns them into JSON."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

Numbers = list[float]


class Band(TypedDict):
    level: float
    lower: Numbers
    upper: Numbers


class Exceedance(TypedDict):
    """`probability` is the chance at that hour, `by_then` at any time since `as_of`."""

    above: NotRequired[float]
    below: NotRequired[float]
    probability: Numbers
    by_then: Numbers


class Trajectory(TypedDict):
    unit: str
    mean: Numbers
    median: Numbers
    bands: list[Band]


class SignalForecast(Trajectory):
    """Bands cover a lab result drawn at that hour, assay noise included."""

    exceedance: list[Exceedance]


class ScheduledTreatment(TypedDict):
    kind: str
    start_hours: float
    duration_hours: float
    effluent_ml_kg_h: NotRequired[float]
    blood_flow_ml_min: NotRequired[float]
    amount: NotRequired[float]


class Support(TypedDict):
    """How much the training data held that was like this plan in a patient like this."""

    level: Literal["usual", "unusual", "unseen"]
    reason: str


class Danger(TypedDict):
    """The chance of passing a usual danger level by the last hour. Null without a result."""

    signal: str
    unit: str
    above: NotRequired[float]
    below: NotRequired[float]
    probability: float | None


class TreatmentOutlook(TypedDict):
    """For a plan whose treatment depends on results: the chance and hours of it by each hour."""

    by_then: Numbers
    expected_hours: Numbers
    # At most this much of `by_then` is Monte Carlo error (one standard error).
    standard_error: float


class PlanForecast(TypedDict):
    name: str
    schedule: list[ScheduledTreatment]
    signals: dict[str, SignalForecast]
    dangers: list[Danger]
    support: Support
    treatment: NotRequired[TreatmentOutlook]


class Sensitivity(TypedDict):
    """The main signal's contrast at `hour`, with its 90% band, under each strength of hidden
    confounding. At `tipping_strength` the band's side of `margin` changes; null if it never does.
    """

    hour: float
    unit: str
    margin: float
    # What the confounding is taken to have touched. Asking for `sensitivity` gives the second.
    scope: Literal["training-data", "training-data-and-patient"]
    strengths: Numbers
    mean: Numbers
    lower: Numbers
    upper: Numbers
    tipping_strength: float | None
    summary: str


class Contrast(TypedDict):
    """`plan` minus `versus` in the same patient, without assay noise."""

    plan: str
    versus: str
    signals: dict[str, Trajectory]
    sensitivity: NotRequired[Sensitivity]


class Estimate(TypedDict):
    """A median with its 90% band."""

    unit: str
    median: float
    lower: float
    upper: float


class Baseline(TypedDict):
    value: float
    unit: str
    method: str


class OwnResponse(TypedDict):
    """This patient's clearance on one kind of dialysis, as a multiple of the typical one."""

    kind: str
    ratio: Estimate
    summary: str


class Question(TypedDict):
    question: str
    answer: str


class Assessment(TypedDict, total=False):
    """Today's kidneys. Empty for a model that is not about them."""

    aki_stage: int | None
    aki_reason: str
    baseline_creatinine: Baseline | None
    native_clearance: Estimate
    rise_per_day: Estimate
    own_response: list[OwnResponse]
    questions: list[Question]


class LastResult(TypedDict):
    time: str
    value: float
    unit: str
    age_hours: float


class DataUsed(TypedDict):
    results: dict[str, int]
    treatments: int
    last_results: dict[str, LastResult]
    assumed: list[str]


class Ignored(TypedDict):
    path: str
    reason: str


class Caution(TypedDict):
    code: str
    message: str


class ModelUsed(TypedDict):
    name: str
    version: str
    sha256: str


class Answer(TypedDict):
    id: str
    as_of: str
    model: ModelUsed
    hours: Numbers
    plans: list[PlanForecast]
    contrasts: list[Contrast]
    assessment: Assessment
    data_used: DataUsed
    ignored: list[Ignored]
    warnings: list[Caution]
    notice: str
