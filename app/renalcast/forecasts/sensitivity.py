"""How a contrast moves under hidden confounding, and the strength at which its conclusion tips."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import numpy as np

from renalcast.cgp.traces import Trace
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.kidneys import about_kidneys
from renalcast.clinical.plans import Plan
from renalcast.errors import InvalidRequest
from renalcast.forecasts.adaptive import follow, signals_read
from renalcast.forecasts.answer import Contrast, Sensitivity
from renalcast.forecasts.futures import Futures
from renalcast.forecasts.intake import Case
from renalcast.forecasts.request import SensitivityOptions
from renalcast.forecasts.summaries import statistics
from renalcast.forecasts.wording import treatment_noun
from renalcast.policy.confounding import Confounding

# As shares of the largest strength. The tipping strength is interpolated between these.
GRID = (-1.0, -0.5, 0.0, 0.5, 1.0)
# The mean and the ends of the 90% band, in the caller's unit.
Band = tuple[float, float, float]


def is_analysable(checkpoint: Checkpoint) -> bool:
    """Not where an effect was learned from many stays, with no refit to say how it would move."""
    learned = checkpoint.experience.knows_usual_care
    return checkpoint.policy is not None and (bool(checkpoint.effect_slopes) or not learned)


def require_analysable(checkpoint: Checkpoint, case: Case, options: SensitivityOptions) -> None:
    if checkpoint.confounding is None or not is_analysable(checkpoint):
        problem = (
            "this model was not refitted for it; train one with confounding.refit_share over 0"
        )
        raise InvalidRequest("sensitivity", problem)
    if len(case.plans) < 2:
        raise InvalidRequest("sensitivity", "is about a contrast; give at least two plans")
    largest = checkpoint.confounding.largest
    if any(abs(strength) > largest for strength in options.strengths or ()):
        raise InvalidRequest("sensitivity.strengths", f"must be within ±{largest:g} for this model")
    if options.hour is not None and options.hour > case.hours.max():
        raise InvalidRequest("sensitivity.hour", "must be no later than the forecast's last hour")


class Analysis:
    """Without options it costs next to nothing, as it reads slopes that training stored. With
    them the patient is conditioned again at each strength, under parameters refitted for it.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        confounding: Confounding,
        case: Case,
        options: SensitivityOptions | None,
    ) -> None:
        self._checkpoint, self._confounding, self._case = checkpoint, confounding, case
        self._options, self._main = options, case.vocabulary.main_signal
        self._unit = case.display[self._main]
        self._grid = [share * confounding.largest for share in GRID]
        self._strengths = (options and options.strengths) or self._grid
        self._margin = options.margin if options else 0.0

    def of(self, contrasts: list[Contrast], futures: Futures, trace: Trace) -> list[Sensitivity]:
        """One for each plan after the first."""
        plans = self._case.plans[1:]
        hours = [
            self._hour(futures, plan, contrast)
            for plan, contrast in zip(plans, contrasts, strict=True)
        ]
        if self._options:
            bands = self._refitted(futures, trace, hours)
        else:
            bands = [self._extrapolated(futures, *each) for each in zip(plans, hours, strict=True)]
        return [self._report(*each) for each in zip(plans, hours, bands, strict=True)]

    def _hour(self, futures: Futures, plan: Plan, contrast: Contrast) -> float:
        hours, main = self._case.hours, self._main
        if self._options and self._options.hour is not None:
            return self._options.hour
        if main in contrast["signals"]:
            sizes = np.abs(contrast["signals"][main]["mean"])
        else:
            means = futures.difference(plan, self._case.plans[0], main, hours).mean(1)
            sizes = np.abs(means * self._unit.per_unit).round(self._unit.digits)
        return float(hours[sizes >= sizes.max() / 2].max())

    def _band(self, futures: Futures, plan: Plan, hour: float) -> Band:
        difference = futures.difference(plan, self._case.plans[0], self._main, np.array([hour]))
        found = statistics(difference, (0.9,)) * self._unit.per_unit
        # Where many paths go untreated, an end of the band is zero but for rounding.
        found[found.round(self._unit.digits) == 0] = 0.0
        mean, _, lower, upper = found[:, 0].tolist()
        return mean, lower, upper

    def _extrapolated(self, futures: Futures, plan: Plan, hour: float) -> dict[float, Band]:
        """The kind whose learned effect moves most stands for the contrast."""
        slopes, compared = self._checkpoint.effect_slopes, (plan, self._case.plans[0])
        kinds = {run.kind for each in compared for run in each.treatments}
        for each in compared:
            if each.is_adaptive:
                kinds |= {order.kind for order in futures.given(each).orders}
        slope = max((slopes.get(kind, 0.0) for kind in sorted(kinds)), key=abs, default=0.0)
        mean, lower, upper = self._band(futures, plan, hour)
        shifts = {strength: strength * slope * mean for strength in self._grid}
        return {s: (mean + shift, lower + shift, upper + shift) for s, shift in shifts.items()}

    def _refitted(
        self, ordinary: Futures, trace: Trace, hours: list[float]
    ) -> list[dict[float, Band]]:
        checkpoint, case = self._checkpoint, self._case
        hidden = self._confounding.hidden(case.history, trace)
        names = ordinary.paths.prior.layout.signals
        signals = sorted(map(names.index, {self._main, *signals_read(case)}))
        bands: list[dict[float, Band]] = [{} for _ in hours]
        for strength in {*self._grid, *self._strengths}:
            paths = ordinary.paths
            if strength:
                sampler = checkpoint.confounded_sampler(strength)
                paths = self._confounding.paths(sampler, trace, hidden, strength, signals)
            futures = Futures(
                paths,
                case.history,
                case.vocabulary,
                np.array(hours),
                max(hours),
                partial(follow, checkpoint, case),
            )
            for own, plan, hour in zip(bands, case.plans[1:], hours, strict=True):
                own[strength] = self._band(futures, plan, hour)
        return bands

    def _report(self, plan: Plan, hour: float, bands: Mapping[float, Band]) -> Sensitivity:
        _, lower, upper = bands[0.0]
        side = 1 if lower > self._margin else -1 if upper < -self._margin else 0
        tipping = _tipping({strength: bands[strength] for strength in self._grid}, self._margin)
        mean, lowers, uppers = (
            [round(bands[strength][part], self._unit.digits) + 0.0 for strength in self._strengths]
            for part in range(3)
        )
        return {
            "hour": hour,
            "unit": self._unit.name,
            "margin": self._margin,
            "scope": "training-data-and-patient" if self._options else "training-data",
            "strengths": list(self._strengths),
            "mean": mean,
            "lower": lowers,
            "upper": uppers,
            "tipping_strength": tipping,
            "summary": f"{self._conclusion(plan, hour, side)} {self._robustness(tipping)}",
        }

    def _conclusion(self, plan: Plan, hour: float, side: int) -> str:
        by = f" by over {self._margin:g} {self._unit.name}" if self._margin else ""
        verdict = ("neither clearly higher nor lower", "higher", "lower")[side]
        return (
            f'At {hour:g} h {self._main.replace("_", " ")} is {verdict}{by} under "{plan.name}" '
            f'than under "{self._case.plans[0].name}".'
        )

    def _robustness(self, tipping: float | None) -> str:
        if not self._options and not self._checkpoint.effect_slopes:
            noun = treatment_noun(self._case.vocabulary)
            return (
                f"The effect of {noun} is assumed, not learned from who was treated, "
                "so hidden confounding in the training data has little hold on this."
            )
        where = "" if self._options else " in the training data"
        if tipping is None:
            largest = self._confounding.largest
            return (
                f"Hidden confounding{where} does not change this up to strength ±{largest:g} "
                f"(at {largest:g}, {self._meaning(largest)})."
            )
        return (
            f"Hidden confounding{where} of strength {tipping:.2g} would change this: "
            f"that is, if {self._meaning(tipping)}."
        )

    def _meaning(self, strength: float) -> str:
        name, direction = self._main.replace("_", " "), "higher" if strength > 0 else "lower"
        if self._confounding.through_function:
            what = "kidney function" if about_kidneys(self._case.vocabulary) else "clearance"
            gap = f"{abs(math.expm1(-strength)):.0%} {'less' if strength > 0 else 'more'} {what}"
        elif self._confounding.on_log_scale:
            gap = f"{name} about {abs(math.expm1(strength)):.0%} {direction}"
        else:
            unit = "" if self._unit.name == "1" else f" {self._unit.name}"
            gap = f"{name} {abs(strength) * self._unit.per_unit:.2g}{unit} {direction}"
        return f"patients chosen for treatment were headed for {gap} than others with their chart"


def _tipping(bands: Mapping[float, Band], margin: float) -> float | None:
    """The strength nearest 0 at which the band comes to clear the margin, or ceases to."""
    crossings: list[float] = []
    for (left, before), (right, after) in pairwise(sorted(bands.items())):
        for first, second in (
            (before[1] - margin, after[1] - margin),
            (-before[2] - margin, -after[2] - margin),
        ):
            if (first > 0) != (second > 0):
                crossings.append(left + (right - left) * first / (first - second))
    nearest = min(crossings, key=math.fabs, default=None)
    return None if nearest is None else round(nearest, 4) + 0.0
