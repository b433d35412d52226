"""Finding a table's file, and getting its cells out as people's programs saved them."""

import csv
import gzip
import io
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import fastexcel
import polars as pl

from renalcast.cohorts.mapping import MAPPING_FILE, folded
from renalcast.errors import InvalidCohort

ENDINGS = ("csv", "csv.gz", "parquet", "xlsx", "tsv")
ROW = "#row"
_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 50
_MAX_HEAD_CHARACTERS = 1 << 20


@dataclass(frozen=True, slots=True)
class Cells:
    """`frame` has one column for each of `header`, named by its position."""

    header: Sequence[str]
    frame: pl.LazyFrame
    # Where a row of `frame` is in the file, in words.
    place: Callable[[int], str]
    # What is wrong with the file's layout, if Polars could not read it.
    diagnose: Callable[[], str | None] = lambda: None


def tables_named(folder: Path, name: str) -> list[Path]:
    wanted = {f"{name.lower()}.{ending}" for ending in ENDINGS}
    return sorted(path for path in folder.iterdir() if path.name.lower() in wanted)


def find_table(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise InvalidCohort(f"{folder}: is not a folder")
    found = tables_named(folder, name)
    if not found:
        raise InvalidCohort(f"{folder}: has no {name} table ({name}.{', .'.join(ENDINGS)})")
    if len(found) > 1:
        raise InvalidCohort(f"{folder}: has both {found[0].name} and {found[1].name}; keep one")
    return found[0]


def open_cells(path: Path, key_names: Collection[str], sheet: str | None, encoding: str) -> Cells:
    """The table whose header is the first row to hold one of the folded `key_names`."""
    try:
        if path.suffix.lower() == ".parquet":
            return _parquet_cells(path)
        if path.suffix.lower() == ".xlsx":
            return _workbook_cells(path, key_names, sheet)
        return _text_cells(path, key_names, encoding)
    except UnicodeError:
        raise InvalidCohort(f"{path}: {_wrong_encoding(encoding)}") from None
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        raise InvalidCohort(f"{path}: cannot be read ({first_line(error)})") from None
    except fastexcel.FastExcelError as error:
        raise InvalidCohort(f"{path}: is not a readable workbook ({first_line(error)})") from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]


def _parquet_cells(path: Path) -> Cells:
    frame = pl.scan_parquet(path, glob=False)
    header = frame.collect_schema().names()
    numbered = frame.rename({name: str(position) for position, name in enumerate(header)})
    return Cells(header, numbered, lambda row: f"row {row + 1}")


def _workbook_cells(path: Path, key_names: Collection[str], sheet: str | None) -> Cells:
    book = fastexcel.read_excel(path)
    if sheet is not None and sheet not in book.sheet_names:
        raise InvalidCohort(f"{path}: has no sheet {sheet!r}, only {', '.join(book.sheet_names)}")
    found = {}
    for name in [sheet] if sheet else book.sheet_names:
        frame = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        rows = [[cell or "" for cell in row] for row in frame.head(_MAX_TITLE_ROWS).rows()]
        if (top := _header_row(rows, key_names)) is not None:
            frame.columns = [str(position) for position in range(frame.width)]
            found[name] = (rows[top], frame.lazy().slice(top + 1), top)
    if len(found) > 1:
        raise InvalidCohort(
            f"{path}: the sheets {' and '.join(found)} could each be the table; "
            f"name one as `sheet` in {MAPPING_FILE}"
        )
    if not found:
        raise _no_header(path, key_names)
    [(header, body, top)] = found.values()
    return Cells(header, body, lambda row: f"line {top + row + 2}")


def _text_cells(path: Path, key_names: Collection[str], encoding: str) -> Cells:
    with open_text(path, encoding) as file:
        lines = file.read(_MAX_HEAD_CHARACTERS).split("\n")[:_MAX_TITLE_ROWS]
        # Polars streams UTF-8 with line feeds. Anything else is rewritten in memory.
        is_plain = encoding == "utf-8" and file.newlines != "\r"
        file.seek(0)
        source = path if is_plain else io.BytesIO(file.read().encode())
    splits = {
        sep: [next(csv.reader([line], delimiter=sep)) for line in lines] for sep in _SEPARATORS
    }
    tops = {sep: _header_row(rows, key_names) for sep, rows in splits.items()}
    candidates = [(top, sep) for sep, top in tops.items() if top is not None]
    if not candidates:
        raise _no_header(path, key_names)
    top, separator = min(candidates, key=lambda found: found[0])
    header = splits[separator][top]
    frame = pl.scan_csv(
        source,
        separator=separator,
        skip_lines=top,
        infer_schema=False,
        with_column_names=lambda names: [str(position) for position in range(len(names))],
        glob=False,
    )

    def records() -> Iterator[tuple[int, list[str]]]:
        with open_text(path, encoding) as file:
            reader = csv.reader(islice(file, top + 1, None), delimiter=separator, strict=True)
            line = top + 2
            try:
                for record in reader:
                    yield line, record
                    line = top + 2 + reader.line_num
            except csv.Error:
                raise InvalidCohort(f"{path}, line {line}: a quote is out of place") from None

    def diagnose() -> str | None:
        try:
            line = next((line for line, record in records() if len(record) > len(header)), None)
        except UnicodeError:
            return f"{path}: {_wrong_encoding(encoding)}"
        except (OSError, EOFError, zlib.error):
            return None
        return f"{path}, line {line}: has more cells than the header" if line else None

    return Cells(
        header, frame, lambda row: f"line {next(islice(records(), row, None))[0]}", diagnose
    )


def open_text(path: Path, encoding: str) -> TextIO:
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)


def _header_row(rows: Sequence[Sequence[str]], key_names: Collection[str]) -> int | None:
    holds_key = (any(folded(cell) in key_names for cell in row) for row in rows)
    return next((number for number, found in enumerate(holds_key) if found), None)


def _no_header(path: Path, key_names: Collection[str]) -> InvalidCohort:
    return InvalidCohort(
        f"{path}: found no header with a column {' or '.join(key_names)}; "
        f"add one, or name the columns in {MAPPING_FILE}"
    )


def _wrong_encoding(encoding: str) -> str:
    return (
        f"is not {encoding.upper()} text; save it as CSV UTF-8, or set `encoding` in "
        f'{MAPPING_FILE} ("cp1252" for Excel on Windows, "utf-16" for Unicode text)'
    )
