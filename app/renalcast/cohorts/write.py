"""Writing a cohort: the same tables give the same bytes, and the folder appears whole."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from renalcast.cohorts.formats import TableFormat
from renalcast.cohorts.tables import TABLE_NAMES, CohortTables
from renalcast.errors import InvalidCohort
from renalcast.staging import staged_folder

_OWN_FILES = {f"{name}.{ending}" for name in TABLE_NAMES for ending in TableFormat}
_OWN_FILES |= {f"counterfactuals.{ending}" for ending in TableFormat}
_OWN_FILES |= {"import.json", "simulation.json"}


def write_cohort(
    tables: CohortTables,
    folder: Path,
    *,
    table_format: TableFormat = TableFormat.CSV_GZ,
    overwrite: bool = False,
    extra_tables: Mapping[str, pl.DataFrame] | None = None,
    extra_texts: Mapping[str, str] | None = None,
) -> None:
    """Write the three tables, rows in the order given, into a folder only its owner can read.

    `extra_tables` are named without their ending, `extra_texts` with it.
    """
    check_destination(folder, overwrite=overwrite)
    frames = {name: getattr(tables, name) for name in TABLE_NAMES} | dict(extra_tables or {})
    try:
        with staged_folder(folder.resolve(), replace=overwrite, mode=0o700) as staging:
            for name, frame in frames.items():
                _write_table(frame, staging / f"{name}.{table_format}", table_format)
            for name, text in (extra_texts or {}).items():
                (staging / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InvalidCohort(f"{folder}: cannot be written ({error.strerror or error})") from error


def check_destination(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder whose content would be lost. Cheap, so call it before long work too."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InvalidCohort(f"{folder}: is a file; name a new folder")
    present = {path.name for path in folder.iterdir()}
    if present and not overwrite:
        raise InvalidCohort(f"{folder}: is not empty; name a new folder, or pass --force")
    if foreign := sorted(present - _OWN_FILES):
        raise InvalidCohort(
            f"{folder}: holds {foreign[0]}, which is no part of a written cohort and would be "
            "lost; name a new folder"
        )


def _write_table(frame: pl.DataFrame, path: Path, table_format: TableFormat) -> None:
    if table_format is TableFormat.PARQUET:
        frame.write_parquet(path)
    elif table_format is TableFormat.CSV_GZ:
        frame.write_csv(path, compression="gzip", compression_level=3)
    else:
        frame.write_csv(path)
