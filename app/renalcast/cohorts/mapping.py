"""`mapping.toml`: how a local export names its files, columns, tests and treatments."""

import codecs
import re
import tomllib
import unicodedata
import zoneinfo
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError, field_validator

from renalcast.checkpoints.recipe import first_fault
from renalcast.clinical.vocabulary import Declared
from renalcast.errors import InvalidCohort

MAPPING_FILE = "mapping.toml"


class TableMapping(Declared):
    file: str | None = None
    sheet: str | None = None
    # Our name for each column, and the export's.
    columns: dict[str, str] = Field(default_factory=dict)


class LocalTest(Declared):
    signal: str
    # For rows that state no unit.
    unit: str | None = None
    # The test reports whole urea, where `bun` is its nitrogen.
    whole_urea: bool = False


class ExportMapping(Declared):
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    time_zone: str | None = None
    # Further texts that stand for "no value".
    missing: list[str] = Field(default_factory=list)
    patients: TableMapping = TableMapping()
    measurements: TableMapping = TableMapping()
    treatments: TableMapping = TableMapping()
    tests: dict[str, LocalTest] = Field(default_factory=dict)
    kinds: dict[str, str] = Field(default_factory=dict)
    # The export's words for a sex, a flag or a timing, and ours.
    words: dict[str, str] = Field(default_factory=dict)

    @field_validator("tests", mode="before")
    @classmethod
    def _bare_signal_names(cls, tests: object) -> object:
        if not isinstance(tests, dict):
            return tests
        return {name: {"signal": to} if isinstance(to, str) else to for name, to in tests.items()}

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError("is not an encoding such as cp1252 or utf-16") from None

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name not in zoneinfo.available_timezones():
            raise ValueError("is not a time zone such as Europe/London")
        return name


def read_mapping(folder: Path, path: Path | None = None) -> ExportMapping:
    """The mapping at `path`, or else the folder's own if it has one."""
    if path is None:
        path = folder / MAPPING_FILE
        if not path.exists():
            return ExportMapping()
    try:
        return ExportMapping.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        raise InvalidCohort(f"{path}: {first_fault(error)}") from None
    except (OSError, ValueError) as error:
        raise InvalidCohort(f"{path}: {error}") from None


def folded(name: str) -> str:
    """One spelling for a name, whatever its case, spaces, hyphens or brackets."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\-()\[\]/\ufeff]+", "_", plain).strip("_").removesuffix(".")
