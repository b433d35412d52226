"""A model's vocabulary as the page needs it: with names to show, and every unit's factor."""

from typing import Any

from renalcast.clinical import units
from renalcast.clinical.vocabulary import Signal, Vocabulary
from renalcast.web.wording import plan_rewordings, plan_titles, short_name

_LABELS = {"bun": "BUN"}
_SI = {
    "creatinine": {"label": "Creatinine", "unit": "µmol/L"},
    "bun": {"label": "Urea", "unit": "mmol/L"},
}


def glossary(vocabulary: Vocabulary) -> dict[str, Any]:
    titles = {
        name: title[:1].upper() + title[1:] for name, title in plan_titles(vocabulary).items()
    }
    return vocabulary.model_dump(mode="json") | {
        "signals": {name: _signal(name, signal) for name, signal in vocabulary.signals.items()},
        "treatments": {
            name: kind.model_dump() | {"short": short_name(name, kind.label)}
            for name, kind in vocabulary.treatments.items()
        },
        "plan_titles": titles,
        "plan_rewordings": plan_rewordings(titles),
    }


def _signal(name: str, signal: Signal) -> dict[str, Any]:
    own = {"label": _LABELS.get(name, name.replace("_", " ").capitalize()), "unit": signal.unit}
    spellings = units.known_spellings() | {"".join(signal.unit.lower().split())}
    known = {spelling: unit for spelling in spellings if (unit := _unit(name, signal, spelling))}
    choices = units.COLLECTED_UNITS if signal.collected else units.accepted_units(name, signal.unit)
    si = _SI.get(name, own)
    return {
        **signal.model_dump(mode="json"),
        **own,
        "si": si if _unit(name, signal, si["unit"]) else own,
        "units": known,
        "choices": [unit.replace("umol", "µmol") for unit in choices if _unit(name, signal, unit)],
    }


def _unit(name: str, signal: Signal, spelling: str) -> dict[str, Any] | None:
    if not signal.collected:
        factor = units.conversion_factor(name, spelling, signal.unit)
        return {"factor": factor} if factor else None
    unit = units.collected_unit(spelling, signal.unit)
    if unit is None:
        return None
    return {"factor": unit.factor, "volume": not unit.is_rate, "per_kg": unit.per_kg}
