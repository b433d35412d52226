"""What a code means: the shipped table in `codes.toml`, and a site's additions to it."""

import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from renalcast.errors import RenalcastError
from renalcast.fhir.elements import items, text

SITE_TABLE_VARIABLE = "RENALCAST_FHIR_CODES"
_SHIPPED_TABLE = Path(__file__).with_name("codes.toml")


class InvalidCodeTable(RenalcastError):
    code = "invalid-code-table"


@dataclass(frozen=True, slots=True)
class Concept:
    """One meaning. Of a resource's several codings, the one of highest `rank` decides."""

    name: str
    resource_type: str
    # The signal measured, the kind of dialysis where it is known, or the diagnosis.
    subject: str | None = None
    rank: int = 2
    # Why a resource with this meaning is left out.
    excluded: str | None = None
    covers_h: float | None = None
    billed: bool = False
    is_copy: bool = False


_LABS = ("creatinine", "bun", "potassium", "bicarbonate")
_KINDS = ("ihd", "sled", "crrt", "pd")
_NOT_IN_TABLE = "its name suggests {}, but its code is not in the code table"
UNLISTED_TEST = Concept("unlisted", "Observation", None, 0, _NOT_IN_TABLE.format("creatinine"))
UNLISTED_DIALYSIS = Concept("unlisted", "Procedure", None, 0, _NOT_IN_TABLE.format("dialysis"))
_LOOK_ALIKES = {
    "other_fluid": "it was measured in urine or another fluid, not in blood",
    "filtration_estimate": "it is an eGFR or a clearance, not a creatinine concentration",
    "ratio": "it is a ratio, not a concentration in blood",
    "other_test": "it is a different test from those that are modelled",
}
CONCEPTS = {
    concept.name: concept
    for concept in [
        *(Concept(name, "Observation", name) for name in (*_LABS, "urine_output", "weight")),
        *(Concept(f"{name}_copy", "Observation", name, 1, is_copy=True) for name in _LABS),
        Concept("urea", "Observation", "bun", 1),
        Concept("urine_1h", "Observation", "urine_output", 3, covers_h=1),
        Concept("urine_24h", "Observation", "urine_output", 3, covers_h=24),
        Concept("urine_with_irrigant", "Observation", "urine_output", 3),
        Concept("irrigant", "Observation", "urine_output", 3),
        Concept("weight_lb", "Observation", "weight"),
        *(Concept(name, "Observation", None, 9, why) for name, why in _LOOK_ALIKES.items()),
        *(Concept(kind, "Procedure", kind, 7) for kind in _KINDS),
        *(Concept(f"{kind}_billed", "Procedure", kind, 6, billed=True) for kind in _KINDS),
        Concept("haemodialysis", "Procedure", "ihd", 5),
        Concept("not_dialysis", "Procedure", None, 4, "it is not a session that clears solutes"),
        Concept("dialysis", "Procedure", None, 3),
        Concept("dialysis_billed", "Procedure", billed=True),
        Concept("dialysis_course_billed", "Procedure", billed=True),
        Concept("esrd", "Condition", "esrd"),
    ]
}

# Names never decide what a resource is. They only point out a code that the table may lack.
_SUGGESTIVE_NAMES = {
    "Observation": (
        re.compile(r"(?!.*(urin|ratio|clearance|gfr|glomerular|fluid|/creatinine)).*creatinine"),
        UNLISTED_TEST,
    ),
    "Procedure": (
        re.compile(
            r"(?!.*(cath|fistula|graft|access|educat|consult))"
            r".*(dialysis|ha?emo(dia)?filtration|crrt|cvvh|renal replacement)"
        ),
        UNLISTED_DIALYSIS,
    ),
}


class _TableFile(BaseModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, dict[str, list[str]]] = Field(init=False)

    unsearched: list[str] | None = None
    systems: dict[str, list[str]] = {}


class CodeTable:
    """Meanings by resource type, code and system."""

    def __init__(self) -> None:
        self._systems: dict[str, list[str]] = {}
        self._unsearched: list[str] = []
        self._concepts: dict[str, dict[str, dict[str, Concept]]] = {
            concept.resource_type: {} for concept in CONCEPTS.values()
        }
        self._tokens: dict[tuple[str, str], Concept] = {}

    def concept_of(self, resource_type: str, codeable: Any) -> Concept | None:
        """The meaning of a CodeableConcept. None if it is unrelated, or unreadable."""
        by_code, best = self._concepts[resource_type], None
        try:
            for coding in codeable["coding"]:
                if (by_system := by_code.get(coding.get("code", ""))) is not None:
                    found = by_system.get(coding.get("system"))
                    if found and (best is None or found.rank > best.rank):
                        best = found
        except (TypeError, KeyError, AttributeError):
            pass
        return best

    def search_tokens(self, subjects: Iterable[str]) -> list[str]:
        """`system|code` for each code about one of these signals, for a FHIR search."""
        wanted = set(subjects)
        return [
            f"{self._systems.get(system, [system])[0]}|{code}"
            for (system, code), concept in self._tokens.items()
            if concept.subject in wanted and system not in self._unsearched
        ]

    def extend(self, path: Path) -> None:
        table = _read_table(path)
        self._systems |= table.systems
        if table.unsearched is not None:
            self._unsearched = table.unsearched
        for name, by_system in table.__pydantic_extra__.items():
            if name not in CONCEPTS:
                raise InvalidCodeTable(f"{path}: [{name}] is not one of {', '.join(CONCEPTS)}")
            for system, codes in by_system.items():
                if not self._systems.get(system) and ":" not in system:
                    raise InvalidCodeTable(
                        f"{path}: [{name}] {system} is neither a URL nor a name in [systems]"
                    )
                self._add(CONCEPTS[name], system, codes)

    def _add(self, concept: Concept, system: str, codes: list[str]) -> None:
        for code in codes:
            self._tokens[system, code] = concept
            by_system = self._concepts[concept.resource_type].setdefault(code, {})
            by_system |= dict.fromkeys(self._systems.get(system, [system]), concept)


def suggested_concept(resource_type: str, codeable: Any) -> Concept | None:
    """Marks an unknown code whose name reads like creatinine or dialysis."""
    if resource_type not in _SUGGESTIVE_NAMES or not isinstance(codeable, dict):
        return None
    pattern, concept = _SUGGESTIVE_NAMES[resource_type]
    names = [codeable.get("text"), *(each.get("display") for each in items(codeable.get("coding")))]
    return concept if any(pattern.match(text(name)[:200].lower()) for name in names) else None


def load_codes(site_table: Path | None = None) -> CodeTable:
    """The shipped table, with `site_table` or else the file named in the environment."""
    named = os.environ.get(SITE_TABLE_VARIABLE)
    return _load(site_table or (Path(named) if named else None))


@cache
def _load(site_table: Path | None) -> CodeTable:
    table = CodeTable()
    table.extend(_SHIPPED_TABLE)
    if site_table is not None:
        table.extend(site_table)
    return table


def _read_table(path: Path) -> _TableFile:
    try:
        return _TableFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise InvalidCodeTable(
            f'{path}: {where} is malformed; under [meaning], write "system" = ["code", ...]'
        ) from None
    except (OSError, ValueError) as error:
        raise InvalidCodeTable(f"{path}: cannot be read as TOML in UTF-8 ({error})") from None
