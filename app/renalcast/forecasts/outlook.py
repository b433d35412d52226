"""The numbers behind the assessment, from the same paths as the plans."""

import numpy as np

from renalcast.clinical.kidneys import CREATININE
from renalcast.clinical.plans import Plan
from renalcast.forecasts.assessment import REFERENCE_HOURS, KidneyOutlook, reference_plans
from renalcast.forecasts.futures import Futures
from renalcast.forecasts.intake import Case
from renalcast.forecasts.intake.data_used import first_used_h
from renalcast.forecasts.intake.plans import cut
from renalcast.forecasts.summaries import dangers, statistics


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
