"""Plans whose treatment depends on results: rules, and usual care."""

import math

import numpy as np

from renalcast.cgp.paths import Paths
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.history import Floats
from renalcast.clinical.plans import Plan
from renalcast.forecasts.answer import TreatmentOutlook
from renalcast.forecasts.intake import Case
from renalcast.forecasts.rollout import DIGITS, Given
from renalcast.forecasts.rules import follow_rules
from renalcast.forecasts.summaries import chances
from renalcast.forecasts.usual_care import follow_usual_care


def signals_read(case: Case) -> set[str]:
    if any(plan.usual_care for plan in case.plans):
        return set(case.vocabulary.signals)
    return {rule.condition.signal for plan in case.plans for rule in plan.rules}


def follow(checkpoint: Checkpoint, case: Case, paths: Paths, plan: Plan) -> Given:
    if plan.usual_care and checkpoint.policy:
        return follow_usual_care(paths, case, checkpoint.policy, checkpoint.experience)
    return follow_rules(paths, case, plan)


def treatment_outlook(given: Given, hours: Floats) -> TreatmentOutlook:
    starts_h = np.sort(given.first_start_h)
    by_then = starts_h.searchsorted(hours.round(DIGITS), "right") / len(starts_h)
    return {
        "by_then": chances(by_then),
        "expected_hours": np.interp(hours, given.moments_h, given.hours_treated).round(3).tolist(),
        "standard_error": round(math.sqrt((by_then * (1 - by_then)).max() / len(starts_h)), 4),
    }
