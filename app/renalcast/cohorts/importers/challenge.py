"""The PhysioNet/CinC Challenge 2012: one file of `Time,Parameter,Value` for each ICU stay."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from renalcast.cohorts.importers import tidy
from renalcast.cohorts.importers.source import Announce, readable
from renalcast.cohorts.tables import CohortTables, Tally
from renalcast.errors import InvalidCohort

_SIGNALS = {
    "Creatinine": "creatinine",
    "BUN": "bun",
    "K": "potassium",
    "HCO3": "bicarbonate",
    "Urine": "urine_output",
    "HR": "heart_rate",
    "MAP": "map",
    "NIMAP": "map",
}
_DESCRIPTORS = ("Age", "Gender", "Weight")
_RECORD_NAME = re.compile(r"(?:^|/)(\d{1,9})\.txt$")
_LINE = r"^(?P<hour>\d+):(?P<minute>[0-5]\d),(?P<name>[^,]*),(?P<value>[^,]*)$"
_MAX_RECORD_BYTES = 1 << 22
_RECORDS_AT_ONCE = 500


def import_challenge(
    folder: Path, *, vitals: bool = True, announce: Announce = lambda step: None
) -> tuple[CohortTables, Tally]:
    tally, signals = Tally(), tidy.wanted(_SIGNALS, vitals=vitals)
    announce("Reading records")
    records, parts, ids = _distinct_records(folder, tally), [], []
    while batch := list(islice(records, _RECORDS_AT_ONCE)):
        ids += [number for number, _, _ in batch]
        parts.append(_rows(batch).filter(pl.col("name").is_in([*signals, *_DESCRIPTORS])))
    if not parts:
        raise InvalidCohort(f"{folder}: has no records such as set-a/132539.txt")
    rows = pl.concat(parts)
    results = rows.with_columns(tidy.signal_of("name", signals)).drop_nulls("signal")
    tally.notes.append("The Challenge does not record dialysis, so it is unknown for every stay.")
    return tidy.assemble(_patients(ids, rows), [results], [], tally), tally


def _patients(ids: list[int], rows: pl.DataFrame) -> pl.DataFrame:
    def described(name: str) -> pl.Expr:
        return pl.col("value").filter(pl.col("name") == name).drop_nulls().first()

    described_stays = (
        rows.filter(time_h=0)
        .group_by("patient_id")
        .agg(age_years=described("Age"), sex=described("Gender"), weight_kg=described("Weight"))
    )
    stays = pl.DataFrame({"patient_id": ids}, {"patient_id": pl.Int32})
    return stays.join(described_stays, on="patient_id", how="left").with_columns(
        person_id="patient_id",
        sex=pl.col("sex").replace_strict({0.0: "female", 1.0: "male"}, default=None),
        esrd=pl.lit(None, pl.Boolean),
        dialysed=pl.lit(None, pl.Boolean),
    )


def _rows(records: list[tuple[int, str, str]]) -> pl.DataFrame:
    schema = {"patient_id": pl.Int32, "file": pl.String, "text": pl.String}
    lines = (
        pl.DataFrame(records, schema, orient="row")
        .with_columns(pl.col("text").str.split("\n"))
        .explode("text")
        .with_columns(
            pl.col("text").str.strip_chars(), line=pl.int_range(pl.len()).over("file") + 1
        )
        .filter(~pl.col("text").is_in(["", "Time,Parameter,Value"]))
        .with_columns(pl.col("text").str.extract_groups(_LINE).struct.unnest())
    )
    for file, line in lines.filter(pl.col("hour").is_null()).select("file", "line").head(1).rows():
        raise InvalidCohort(f"{file}, line {line}: is not HH:MM,Parameter,Value")
    return lines.select(
        "patient_id",
        "name",
        time_h=pl.col("hour").cast(pl.Float64) + pl.col("minute").cast(pl.Float64) / 60,
        value=pl.col("value").cast(pl.Float64, strict=False).replace(-1, None),
    )


def _distinct_records(folder: Path, tally: Tally) -> Iterator[tuple[int, str, str]]:
    """Number, file and text. A download holds each set both packed and unpacked."""
    seen = set()
    for file, content in _record_files(folder):
        number = int(Path(file).stem)
        if len(content) > _MAX_RECORD_BYTES:
            raise InvalidCohort(f"{file}: is too large to be a record")
        if number in seen:
            tally.left_out["records: a second copy"] += 1
        else:
            seen.add(number)
            with readable(Path(file)):
                yield number, file, content.decode("utf-8-sig")


def _record_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    limit = _MAX_RECORD_BYTES + 1
    for path in [folder] if folder.is_file() else sorted(folder.rglob("*")):
        is_set = path == folder or path.name.startswith("set-")
        with readable(path):
            if _RECORD_NAME.search(path.name):
                with path.open("rb") as file:
                    yield str(path), file.read(limit)
            elif is_set and path.suffix == ".zip":
                with zipfile.ZipFile(path) as zipped:
                    for name in filter(_RECORD_NAME.search, zipped.namelist()):
                        yield f"{path}/{name}", zipped.open(name).read(limit)
            elif is_set and path.name.endswith(".tar.gz"):
                with tarfile.open(path) as tarred:
                    for member in tarred:
                        if _RECORD_NAME.search(member.name) and (
                            packed := tarred.extractfile(member)
                        ):
                            yield f"{path}/{member.name}", packed.read(limit)
