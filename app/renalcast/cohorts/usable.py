"""Which stays, and how much of each, may teach or test a model; and who is held out."""

import hashlib
import math

from renalcast.checkpoints.recipe import Recipe
from renalcast.cohorts.stay import Stay

# An imputed session may have been charted this long after it began.
CHARTING_DELAY_HOURS = 6.0


def is_held_out(person_id: str, seed: int, share: float) -> bool:
    """By person, so that no one is on both sides, and whatever else the cohort holds."""
    digest = hashlib.sha256(f"{seed}/{person_id}".encode()).digest()
    return int.from_bytes(digest[:8]) < share * 2**64


def reason_to_leave_out(stay: Stay, recipe: Recipe) -> str | None:
    vocabulary, patient = recipe.vocabulary, stay.history.patient
    main = stay.history.series.get(vocabulary.main_signal)
    if stay.untimed_dialysis:
        return "dialysed at unknown times"
    if patient.esrd and not stay.history.treatments:
        return "ESRD with no dialysis recorded"
    if patient.age_years is not None and patient.age_years < vocabulary.min_age_years:
        return f"under {vocabulary.min_age_years:g} years old"
    if main is None:
        return f"no {vocabulary.main_signal} result"
    if main.hours[0] > trusted_until_h(stay, recipe):
        return "no result before dialysis at uncertain times"
    return None


def trusted_until_h(stay: Stay, recipe: Recipe) -> float:
    """The hour after which the stay may hold treatment that its record does not time.

    Unrecorded dialysis would teach that high levels fall by themselves. The result that first
    reaches the recipe's limit still counts: cutting before it would hide how levels rise.
    """
    uncertain_h = stay.uncertain_from_h
    until_h = math.inf if uncertain_h is None else uncertain_h - CHARTING_DELAY_HOURS
    limit = recipe.training.unrecorded_treatment_above
    if stay.untimed_dialysis is None and limit is not None:
        main = stay.history.series[recipe.vocabulary.main_signal]
        until_h = float(main.hours[main.values >= limit].min(initial=until_h))
    return until_h
