"""Units as hospitals spell them, and the factors between them.

Every conversion is one multiplication, so a factor serves a number and a whole column alike.
"""

import unicodedata
from dataclasses import dataclass
from functools import lru_cache

CREATININE_UMOL_L_PER_MG_DL = 88.42
UREA_PER_UREA_NITROGEN = 2.144

_ELECTROLYTE = {"mmol/L": 1.0, "mEq/L": 1.0}
# The size of each unit, in the first one of its row.
_SIZES: dict[str, dict[str, float]] = {
    "creatinine": {
        "mg/dL": 1.0,
        "umol/L": 1 / CREATININE_UMOL_L_PER_MG_DL,
        "mmol/L": 1000 / CREATININE_UMOL_L_PER_MG_DL,
        "mg/L": 0.1,
    },
    "bun": {"mg/dL": 1.0, "mmol/L": 2.801, "mg/L": 0.1, "g/L": 100.0},
    "potassium": _ELECTROLYTE,
    "bicarbonate": _ELECTROLYTE,
    "weight": {"kg": 1.0, "g": 0.001, "lb": 0.45359237},
}

_MICRO = ("μ", "micro", "mu", "mc")
_SYNONYMS = {
    **{f"{micro}mol/l": "umol/l" for micro in _MICRO},
    "mg%": "mg/dl",
    "mg/100ml": "mg/dl",
    "[lb_av]": "lb",
    "lbs": "lb",
}


@lru_cache(maxsize=512)
def _folded(unit: str) -> str:
    """One spelling for each unit, whatever its case, spaces or micro sign."""
    text = "".join(unicodedata.normalize("NFKC", unit).casefold().split())
    return _SYNONYMS.get(text, text)


@lru_cache(maxsize=512)
def conversion_factor(signal: str, unit: str, target: str) -> float | None:
    """What a value of `signal` in `unit` is multiplied by to be in `target`; None if unknown.

    `signal` may also be "weight". A signal with no table here accepts only the target's own unit.
    """
    if _folded(unit) == _folded(target):
        return 1.0
    sizes = {_folded(name): size for name, size in _SIZES.get(signal, {}).items()}
    size, target_size = sizes.get(_folded(unit)), sizes.get(_folded(target))
    return size / target_size if size and target_size else None


def accepted_units(signal: str, target: str) -> list[str]:
    """The units that convert to `target`, one spelling each, for error messages."""
    known = [name for name in _SIZES.get(signal, {}) if conversion_factor(signal, name, target)]
    return known or [target]


def urea_to_bun_factor(unit: str) -> float | None:
    """From whole urea in `unit` to urea nitrogen in mg/dL. Only a test's code tells them apart."""
    factor = conversion_factor("bun", unit, "mg/dL")
    if factor is None or _folded(unit) == "mmol/l":
        return factor
    return factor / UREA_PER_UREA_NITROGEN


@dataclass(frozen=True, slots=True)
class CollectedUnit:
    """A unit of something collected over time: `factor` leads to mL, or for a rate to mL/h."""

    factor: float
    is_rate: bool = False
    # The factor has yet to be multiplied by the patient's weight.
    per_kg: bool = False
    # A daily figure covers this many hours, whatever was charted before it.
    covers_h: float | None = None


_MILLILITRES = {"ml": 1.0, "cc": 1.0, "l": 1000.0}
_PERIODS_H = {
    **dict.fromkeys(("h", "hr", "hour"), 1.0),
    **dict.fromkeys(("d", "day", "24h", "24hr", "(24.h)"), 24.0),
    "min": 1 / 60,
}
_COLLECTED = {volume: CollectedUnit(size) for volume, size in _MILLILITRES.items()} | {
    pattern.format(volume, period): CollectedUnit(
        size / hours, is_rate=True, per_kg="kg" in pattern, covers_h=hours if hours > 1 else None
    )
    for volume, size in _MILLILITRES.items()
    for period, hours in _PERIODS_H.items()
    for pattern in ("{}/{}", "{}/kg/{}", "{}/(kg.{})", "{0}/{1}/kg")
}
COLLECTED_UNITS = ["mL", "L", "mL/h", "mL/kg/h", "mL/d"]


def collected_unit(unit: str, target: str = "mL/h") -> CollectedUnit | None:
    """How to read a volume or rate of a signal whose own unit is the rate `target`."""
    if _folded(target) == "ml/h":
        return _COLLECTED.get(_folded(unit))
    return CollectedUnit(1.0, is_rate=True) if _folded(unit) == _folded(target) else None


def known_spellings() -> set[str]:
    """Every unit that some signal accepts, in lower case and without spaces."""
    sized = {_folded(name) for sizes in _SIZES.values() for name in sizes}
    return sized | set(_SYNONYMS) | set(_COLLECTED)
