"""Phrases that several parts of an answer share."""

from renalcast.clinical.falls import Fall
from renalcast.clinical.kidneys import URINE, about_kidneys
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.forecasts.answer import Danger, Exceedance
from renalcast.forecasts.intake import DisplayUnit

_SIGNAL_NAMES = {"bun": "BUN", URINE: "urine output"}


def treatment_noun(vocabulary: Vocabulary) -> str:
    return "dialysis" if about_kidneys(vocabulary) else "treatment"


def limit_in_words(signal: str, limit: Danger | Exceedance, unit: str) -> str:
    side, level = ("over", limit["above"]) if "above" in limit else ("under", limit["below"])
    return f"{_SIGNAL_NAMES.get(signal, signal)} {side} {float(f'{level:.3g}'):g} {unit}"


def percent(probability: float) -> str:
    if probability < 0.01:
        return "under 1%"
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def duration(hours: float) -> str:
    if hours < 1:
        return f"{abs(hours) * 60:.0f} min"
    return f"{hours:.0f} h" if hours <= 96 else f"{hours / 24:.0f} days"


def describe_fall(fall: Fall, unit: DisplayUnit) -> str:
    cause = "while little urine was passed" if fall.during_oliguria else "too fast for kidneys"
    return (
        f"Creatinine fell from {unit.number(fall.start_mg_dl)} to {unit.say(fall.end_mg_dl)} in "
        f"{duration(fall.end_h - fall.start_h)}, {cause}, with no dialysis recorded then."
    )
