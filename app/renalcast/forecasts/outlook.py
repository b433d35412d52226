"""The numbers behind the assessment, from the same paths as the plans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from renalcast.clinical.kidneys import CREATININE
from renalcast.clinical.plans import Plan
from renalcast.forecasts.answer import Danger
from renalcast.forecasts.futures import Futures
from renalcast.forecasts.intake import Case
from renalcast.forecasts.intake.data_used import first_used_h
from renalcast.forecasts.intake.plans import continued_kind, cut, from_now
from renalcast.forecasts.summaries import dangers, statistics

REFERENCE_HOURS = 48.0

# A median, and the lower and upper ends of its 90% band.
Interval = tuple[float, float, float]


@dataclass(frozen=True, slots=True)
class KidneyOutlook:
    """What the model expects under the two `reference_plans`. Creatinine is in mg/dL."""

    treated_plan: str
    # Over the next 24 h without dialysis.
    rise_per_day: Interval
    untreated_48h: Interval
    treated_48h: Interval
    # Treated minus untreated in the same patient, so zero or less.
    benefit_48h: Interval
    # By 48 h, in the caller's units.
    dangers_untreated: Sequence[Danger] = ()
    dangers_treated: Sequence[Danger] = ()
    native_clearance_ml_min: Interval | None = None
    # Clearance on each kind that the patient has had, as a multiple of the typical patient's.
    own_response: Mapping[str, Interval] = field(default_factory=dict)


def reference_plans(case: Case) -> tuple[Plan, Plan]:
    """No dialysis, and the dialysis this patient would most likely get, whatever was asked."""
    vocabulary, past = case.vocabulary, case.history.treatments
    kinds = vocabulary.treatments
    if kind := continued_kind(case.running, vocabulary):
        name = f"continued {kinds[kind].label}"
    else:
        recent = [run.kind for run in reversed(past) if run.end_h >= -vocabulary.window_hours]
        kind = next(iter(recent or [name for name in kinds if kinds[name].continuous] or kinds))
        label = kinds[kind].label
        name = f"{label} from now" if kinds[kind].continuous else f"one session of {label} now"
    return Plan("no dialysis"), Plan(
        name, (cut(from_now(kind, past, vocabulary), REFERENCE_HOURS),)
    )


def kidney_outlook(futures: Futures, case: Case) -> KidneyOutlook:
    references = reference_plans(case)
    untreated, treated = (_as_asked(plan, case) for plan in references)
    now, next_day = futures.true(untreated, CREATININE, np.array([0.0, 24.0]))
    end_h = np.array([REFERENCE_HOURS])
    draws = [
        next_day - now,
        *futures.measured(untreated, CREATININE, end_h),
        *futures.measured(treated, CREATININE, end_h),
        *futures.difference(treated, untreated, CREATININE, end_h),
    ]
    paths, layout = futures.paths, futures.paths.prior.layout
    kinds = []
    if CREATININE in layout.cleared:
        solute = list(layout.cleared).index(CREATININE)
        kinds = _kinds_with_evidence(case)
        draws.append(np.exp(paths.function[0]))
        draws += [paths.relative_clearance(solute, layout.kinds.index(k)) for k in kinds]
    found = statistics(np.array(draws, dtype=np.float32), (0.9,))[1:].T.tolist()
    rise, untreated_48h, treated_48h, benefit, *clearances = (tuple(row) for row in found)
    return KidneyOutlook(
        treated_plan=references[1].name,
        rise_per_day=rise,
        untreated_48h=untreated_48h,
        treated_48h=treated_48h,
        benefit_48h=benefit,
        dangers_untreated=dangers(futures, untreated, case, REFERENCE_HOURS),
        dangers_treated=dangers(futures, treated, case, REFERENCE_HOURS),
        native_clearance_ml_min=clearances[0] if clearances else None,
        own_response=dict(zip(kinds, clearances[1:], strict=True)),
    )


def _as_asked(reference: Plan, case: Case) -> Plan:
    """A requested plan that is the same until the reference ends, as its paths are already made."""
    for plan in case.plans:
        early = (
            cut(run, REFERENCE_HOURS) for run in plan.treatments if run.start_h < REFERENCE_HOURS
        )
        if not plan.is_adaptive and tuple(early) == reference.treatments:
            return plan
    return reference


def _kinds_with_evidence(case: Case) -> list[str]:
    """Kinds given between two results that the model used."""
    history = case.history
    hours = history.series[CREATININE].between(first_used_h(history, case.vocabulary), 0).hours
    if len(hours) < 2:
        return []
    between = (
        run for run in history.treatments if run.end_h > hours[0] and run.start_h < hours[-1]
    )
    return list(dict.fromkeys(run.kind for run in between))
