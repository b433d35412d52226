"""A publisher's folder of CSV tables, each streamed so that only the wanted rows are held."""

import csv
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from renalcast.cohorts.files import first_line, open_text
from renalcast.cohorts.tables import Tally
from renalcast.errors import InvalidCohort

Columns = Mapping[str, type[pl.DataType]]
Announce = Callable[[str], object]

_DAMAGE = (
    OSError,
    EOFError,
    UnicodeError,
    csv.Error,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
)


class Source:
    """Tables are found by name, in any letter case or subfolder, plain or gzipped."""

    def __init__(self, folder: Path, tally: Tally, announce: Announce) -> None:
        if not folder.is_dir():
            raise InvalidCohort(f"{folder}: is not a folder; unpack the download first")
        self._folder, self._tally, self._announce = folder, tally, announce
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(folder.rglob("*")):
            name = path.name.lower().removesuffix(".gz")
            if name.endswith(".csv") and path.is_file():
                self._paths[name.removesuffix(".csv")].append(path)

    def __contains__(self, table: str) -> bool:
        return bool(self._paths.get(table.lower()))

    def header(self, table: str) -> list[str]:
        path = self._path(table)
        with readable(path), open_text(path, "utf-8") as file:
            return [name.lower() for name in next(csv.reader(file), [])]

    def read(
        self,
        table: str,
        columns: Columns,
        select: Callable[[pl.LazyFrame], pl.LazyFrame] = lambda rows: rows,
        *,
        without_it: str | None = None,
    ) -> pl.DataFrame:
        """What `select` makes of a table's `columns`.

        A missing table is refused, unless `without_it` says what is lost; it then has no rows.
        """
        if without_it and table not in self:
            self._tally.notes.append(f"No {table} table: {without_it}.")
            return select(pl.LazyFrame(schema=columns)).collect()
        path, header = self._path(table), self.header(table)
        if missing := [name for name in columns if name not in header]:
            raise InvalidCohort(f"{path}: has no column {missing[0]}; import it as published")
        self._announce(f"Reading {path.name}")
        schema = {name: columns.get(name, pl.String) for name in header}
        with readable(path):
            rows = pl.scan_csv(
                path,
                new_columns=header,
                schema_overrides=schema,
                infer_schema=False,
                glob=False,
            )
            return select(rows.select(*columns)).collect(engine="streaming")

    def _path(self, table: str) -> Path:
        if table not in self:
            raise InvalidCohort(f"{self._folder}: has no {table}.csv or {table}.csv.gz")
        paths = self._paths[table.lower()]
        nearest = min(paths, key=lambda path: len(path.parts))
        for other in paths:
            if other.parent != nearest.parent and len(other.parts) == len(nearest.parts):
                raise InvalidCohort(
                    f"{self._folder}: holds both {nearest} and {other}; name one download"
                )
        return nearest


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InvalidCohort(
            f"{path}: is damaged or not as published ({first_line(error)}); download it again"
        ) from None
