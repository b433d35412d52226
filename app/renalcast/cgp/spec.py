"""The `[model]` table of a recipe: what the engine is asked to build.

A patient belongs to one of several classes. Given the class, three things are Gaussian:

- traits: constants of the patient, such as a generation rate or the gain of a treatment;
- function: one hidden process that sets the native clearance, and that any signal may read;
- levels: hidden processes that each signal reads linearly, alone or shared with others.

A signal is link(response) + level + noise. The response is where treatment enters.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Real(Part):
    """A population parameter: one value, or a list of one per class.

    Training moves it under a normal prior of width `sd`. A bare number or list is fixed.
    """

    value: float | tuple[float, ...]
    sd: NonNegativeFloat = 0.0
    # Start every class from the one value, and let them part.
    by_class: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_bare_value(cls, data: Any) -> Any:
        return {"value": data} if isinstance(data, int | float | list) else data


class Positive(Real):
    """As `Real`, with the prior on the logarithm."""

    value: PositiveFloat | tuple[PositiveFloat, ...]


class Fraction(Real):
    """One value for all classes, with the prior on the log-odds."""

    value: Annotated[float, Field(gt=0, lt=1)]
    by_class: Literal[False] = False


class SharedPositive(Positive):
    value: PositiveFloat
    by_class: Literal[False] = False


class SharedReal(Real):
    value: float
    by_class: Literal[False] = False


class Mean(Part):
    """mean + coefficients · covariates + coefficients · the course's basis functions."""

    mean: Real | None = None
    covariates: dict[str, Real] = {}
    course: tuple[Real, ...] = ()


class Spline(Part):
    """B-splines of the time since admission, held level outside their span."""

    basis: Literal["spline"]
    knots_hours: tuple[float, ...]
    degree: int = Field(2, ge=0, le=5)

    @property
    def size(self) -> int:
        return len(self.knots_hours) - self.degree - 1


class Decay(Part):
    """exp(−time since admission / hours). Zero where the admission time is unknown."""

    basis: Literal["decay"]
    hours: tuple[PositiveFloat, ...] = ()

    @property
    def size(self) -> int:
        return len(self.hours)


class Trait(Mean):
    sd: Positive | None = None


class Kernel(Part):
    kernel: Literal["constant", "ou", "matern32", "matern52", "rbf"]
    hours: Positive = Positive(value=1.0)


class FunctionKernel(Kernel):
    sd: Positive


class Function(Mean):
    """The logarithm of native clearance, constant within each cell of time."""

    kernels: tuple[FunctionKernel, ...] = Field(min_length=1)


class Level(Kernel):
    """A process of unit variance, and how much of it each signal carries."""

    loadings: dict[str, Real]


class Rate(Part):
    """scale × exp(coefficients · traits)."""

    scale: SharedPositive = SharedPositive(value=1.0)
    traits: dict[str, float] = {}


class Direct(Part):
    """Follows the dose rate."""

    shape: Literal["direct"]


class Transient(Part):
    """The dose convolved with αβ/(β−α)·(exp(−αt) − exp(−βt)), which integrates to 1."""

    shape: Literal["transient"]
    rise_hours: SharedPositive
    fade_hours: SharedPositive


class Lasting(Part):
    """The dose convolved with 1 − exp(−t / rise_hours): each hour of it counts for good."""

    shape: Literal["lasting"]
    rise_hours: SharedPositive


Shape = Annotated[Direct | Transient | Lasting, Field(discriminator="shape")]


class Effect(Part):
    """(gain · traits) × Σ potency of each kind × (ψ·shared shape + (1−ψ)·own shape)."""

    potency: dict[str, SharedReal]
    gain: dict[str, float]
    shape: str
    shared_shape: str | None = None
    psi: Fraction = Fraction(value=0.5)


class Loss(Part):
    """weight × sigmoid(midpoint − function): how a signal moves as function is lost."""

    weight: Real
    midpoint: SharedReal


class Observed(Mean):
    link: Literal["identity", "log"] = "identity"
    # The log link is log(value + shift), so that rounding weighs on low values as it should.
    shift: NonNegativeFloat = 0.0
    noise: Positive
    # A result whose density given all the others falls below this is set aside.
    stray_density: NonNegativeFloat = 0.0
    # How much this signal counts towards the choice of class.
    class_evidence: SharedPositive = SharedPositive(value=1.0)


class Additive(Observed):
    response: Literal["additive"]
    effects: tuple[Effect, ...] = ()
    loss: Loss | None = None


class Clearance(Observed):
    """dC/dt = generation − (native · exp(function) + Σ treatments · dose) · C, per hour."""

    response: Literal["clearance"]
    link: Literal["log"] = "log"
    generation: Rate
    native: Rate
    treatments: dict[str, Rate]
    # How far the first result lies from where today's function would have brought it.
    start: Rate


class ModelSpec(Part):
    classes: tuple[str, ...] = Field(min_length=1)
    # Classes that training leaves as declared, for states the data hold too little of.
    untrained_classes: tuple[str, ...] = ()
    class_log_odds: Mean = Mean()
    # Evidence for a class fades with this time constant. Unset, it never does.
    class_memory_hours: SharedPositive | None = None
    course: Annotated[Spline | Decay, Field(discriminator="basis")] = Decay(basis="decay")
    cell_hours: PositiveFloat = 6.0
    # Paths are drawn at these hours, whatever a request asks for.
    knots_hours: tuple[NonNegativeFloat, ...] = Field(min_length=2)
    path_pairs: PositiveInt = 256
    traits: dict[str, Trait] = {}
    function: Function | None = None
    levels: tuple[Level, ...] = Field(min_length=1)
    shapes: dict[str, Shape] = {}
    signals: dict[str, Annotated[Additive | Clearance, Field(discriminator="response")]]

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        if self.knots_hours[0] != 0 or list(self.knots_hours) != sorted(set(self.knots_hours)):
            raise ValueError("knots_hours must rise from 0")
        require_known(self.untrained_classes, self.classes, "class")
        if set(self.untrained_classes) == set(self.classes):
            raise ValueError("at least one class must be trained")
        for part in parts_of(self).values():
            self._check_part(part)
        return self

    def _check_part(self, part: Part) -> None:
        match part:
            case Real(value=tuple(values)) if len(values) != len(self.classes):
                raise ValueError(f"{list(values)} needs one value for each of the classes")
            case Clearance() | Loss() if self.function is None:
                raise ValueError("a clearance response or a loss needs [model.function]")
            case Mean(course=course) if course and len(course) != self.course.size:
                raise ValueError(f"a course needs {self.course.size} coefficients")
            case Rate():
                require_known(part.traits, self.traits, "trait")
            case Level():
                require_known(part.loadings, self.signals, "signal")
            case Effect():
                require_known(part.gain, self.traits, "trait")
                require_known([part.shape, part.shared_shape or part.shape], self.shapes, "shape")


def require_known(used: Any, declared: Any, what: str) -> None:
    if unknown := [name for name in used if name not in declared]:
        raise ValueError(f"the {what} {unknown[0]!r} is not declared")


def parts_of(node: object, path: str = "") -> dict[str, Part]:
    """Every part at or below `node`, by its dotted path."""
    found: dict[str, Part] = {}
    children: dict[Any, Any] = {}
    if isinstance(node, Part):
        found[path] = node
        children = dict(node)
    elif isinstance(node, dict):
        children = node
    elif isinstance(node, tuple):
        children = dict(enumerate(node))
    for key, child in children.items():
        found |= parts_of(child, f"{path}.{key}" if path else key)
    return found
