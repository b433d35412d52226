"""One table of a cohort, with our column names, whose faults are named by file and line."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from renalcast.cohorts.files import ROW, Cells, find_table, first_line, open_cells
from renalcast.cohorts.mapping import MAPPING_FILE, ExportMapping, TableMapping, folded
from renalcast.cohorts.tables import Tally
from renalcast.errors import InvalidCohort

COVARIATE_PREFIX = "covariate_"
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "\\n", "-", "–", "—", ".", "?", "unknown")
_SHOWN_CHARACTERS = 40

_GROUPED = r"^[+-]?[1-9]\d{0,2}(MARK\d{3})+(DECIMAL\d*)?$"
# Three digits after a lone mark could be either decimals or thousands.
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True, slots=True)
class Sheet:
    """Text is held dictionary-encoded, so that each distinct cell is stored and parsed once."""

    path: Path
    frame: pl.DataFrame
    mapping: ExportMapping
    place: Callable[[int], str]

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    def require(self, *columns: str) -> None:
        for column in columns:
            if column not in self:
                raise InvalidCohort(
                    f"{self.path}: has no column {column}; add it, or name it in {MAPPING_FILE}"
                )

    def where(self, kept: pl.Series) -> "Sheet":
        return self if kept.all() else replace(self, frame=self.frame.filter(kept))

    def refuse(self, bad: pl.Series, column: str, problem: str) -> None:
        """Raise for the first row that is `bad`, if any is."""
        rows = bad.arg_true()
        if rows.is_empty():
            return
        cell = self.frame[column][rows[0]] if column in self else None
        shown = "" if cell is None else f" {str(cell)[:_SHOWN_CHARACTERS]!r}"
        others = f" ({len(rows) - 1:,} more rows like it)" if len(rows) > 1 else ""
        place = self.place(self.frame[ROW][rows[0]])
        raise InvalidCohort(f"{self.path}, {place}: {column}{shown} {problem}{others}")

    def distinct(self, column: str) -> pl.Series:
        """Each different cell once, as text."""
        return self._cleaned(self.frame[column].unique()).drop_nulls()

    def convert(self, column: str, function: Callable[[pl.Series], pl.Series]) -> pl.Series:
        """`function` of the trimmed text of each cell. Missing cells, or columns, are null."""
        if column not in self:
            return function(pl.Series([None], dtype=pl.String)).new_from_index(0, len(self.frame))
        cells = self.frame[column]
        # A dtype with its own categories does not compare equal to `pl.Categorical`.
        if not isinstance(cells.dtype, pl.Categorical):
            return function(self._cleaned(cells))
        distinct = cells.unique()
        codes = distinct.to_physical().fill_null(2**32 - 1)
        positions = cells.to_physical().replace_strict(
            codes, pl.int_range(len(codes), eager=True, dtype=pl.UInt32), default=codes.arg_max()
        )
        return function(self._cleaned(distinct)).gather(positions.cast(pl.UInt32))

    def text(self, column: str) -> pl.Series:
        return self.convert(column, lambda text: text)

    def is_missing(self, column: str) -> pl.Series:
        return self.convert(column, pl.Series.is_null)

    def matches(self, column: str, pattern: str) -> pl.Series:
        return self.convert(column, lambda text: text.str.contains(pattern).fill_null(False))

    def lookup(self, column: str, meanings: Mapping[str, Any], dtype: pl.DataType) -> pl.Series:
        """What each cell means, by its folded text; null where it means nothing."""
        return self.convert(
            column,
            lambda text: pl.Series(
                [cell and meanings.get(folded(cell)) for cell in text], dtype=dtype
            ),
        )

    def choice(
        self, column: str, meanings: Mapping[str, Any], dtype: pl.DataType, expected: str
    ) -> pl.Series:
        words = {folded(theirs): folded(ours) for theirs, ours in self.mapping.words.items()}
        local = {theirs: meanings[ours] for theirs, ours in words.items() if ours in meanings}
        chosen = self.lookup(column, {**meanings, **local}, dtype)
        self.refuse(
            chosen.is_null() & ~self.is_missing(column),
            column,
            f"is not {expected}; correct it, or translate it under [words] in {MAPPING_FILE}",
        )
        return chosen

    def numbers(self, column: str) -> pl.Series:
        """Finite numbers or nulls, with a decimal point or comma as the column shows."""
        if column in self and self.frame[column].dtype.is_numeric():
            numbers = self.frame[column].cast(pl.Float64).fill_nan(None)
            self.refuse(numbers.is_infinite(), column, "is not a number")
            return numbers
        decimal = self.mapping.decimal or self._decimal_mark(column)
        numbers = self.convert(column, lambda text: _parse_numbers(text, decimal))
        bad = ~numbers.is_finite().fill_null(False) & ~self.is_missing(column)
        self.refuse(
            bad, column, f"is not a number; correct it, or list it as `missing` in {MAPPING_FILE}"
        )
        return numbers

    def _decimal_mark(self, column: str) -> str:
        if column not in self or not (cells := self.distinct(column)).str.contains(",").any():
            return "."
        telling = cells.filter(~cells.str.contains(_EITHER))
        if telling.str.contains(r"^[^,]*\.\d*$|,.*[,.]").any():
            return "."
        if telling.str.contains(",").any():
            return ","
        self.refuse(
            self.matches(column, ","),
            column,
            f'could hold decimals or thousands; set decimal = "," or "." in {MAPPING_FILE}',
        )
        return "."

    def _cleaned(self, cells: pl.Series) -> pl.Series:
        missing = [*_MISSING, *(text.lower() for text in self.mapping.missing)]
        cell = pl.first()
        if cells.dtype.is_float():
            # Whole numbers that a data frame widened for the sake of an empty cell.
            cell = cell.cast(pl.String).str.strip_suffix(".0")
        cell = cell.cast(pl.String).str.strip_chars()
        present = pl.when(~cell.str.to_lowercase().is_in(missing)).then(cell)
        return cells.to_frame().select(present).to_series()


def _parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    cell = pl.first().str.replace("−", "-", literal=True)
    if decimal == "," or text.str.contains(r"[,'’\s]").any():
        marks = r"[.'’\s]" if decimal == "," else r"[,'’\s]"
        grouped = _GROUPED.replace("MARK", marks).replace("DECIMAL", f"[{decimal}]")
        cell = (
            pl.when(cell.str.contains(grouped))
            .then(cell.str.replace_all(marks, ""))
            .when(~cell.str.contains(marks))
            .then(cell)
            .str.replace(",", ".", literal=True)
        )
    return text.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()


def open_sheet(
    folder: Path,
    table: str,
    columns: Mapping[str, Sequence[str]],
    mapping: ExportMapping,
    tally: Tally,
) -> Sheet:
    """Read `columns`, each given with its other accepted names, and any covariates."""
    own: TableMapping = getattr(mapping, table)
    path = folder / own.file if own.file else find_table(folder, table)
    ours_by_name = {name: ours for ours, others in columns.items() for name in (ours, *others)}
    for ours in own.columns:
        if ours not in ours_by_name and not ours.startswith(COVARIATE_PREFIX):
            raise InvalidCohort(
                f"{MAPPING_FILE}: {table}.columns.{ours} is not one of {', '.join(columns)}"
            )
    renamed = {folded(theirs): ours_by_name.get(ours, ours) for ours, theirs in own.columns.items()}
    unmapped = {name: ours for name, ours in ours_by_name.items() if ours not in renamed.values()}
    ours_by_name = unmapped | renamed
    key_names = [name for name, ours in ours_by_name.items() if ours == "patient_id"]
    cells = open_cells(path, key_names, own.sheet, mapping.encoding)
    for theirs in own.columns.values():
        if folded(theirs) not in map(folded, cells.header):
            raise InvalidCohort(f"{path}: has no column {theirs!r}, which {MAPPING_FILE} names")

    positions, unread = _match_columns(path, cells.header, ours_by_name)
    sheet = Sheet(path, _collect(path, cells, positions), mapping, cells.place)
    sheet.require("patient_id")
    if (nameless := sheet.is_missing("patient_id")).any():
        is_blank = pl.DataFrame({name: sheet.is_missing(name) for name in positions}).fold(
            lambda left, right: left & right
        )
        sheet.refuse(nameless & ~is_blank, "patient_id", "is empty")
        sheet = sheet.where(~is_blank)
    tally.left_out.update({f"{table}: unknown column {name}": len(sheet.frame) for name in unread})
    return sheet


def _match_columns(
    path: Path, header: Sequence[str], ours_by_name: Mapping[str, str]
) -> tuple[dict[str, int], list[str]]:
    """The position of each of our columns, and the names of the others."""
    positions: dict[str, int] = {}
    unread = []
    present = set(map(folded, header))
    for position, title in enumerate(header):
        name = folded(title)
        ours = ours_by_name.get(name)
        if ours is None and name.startswith(COVARIATE_PREFIX):
            ours = COVARIATE_PREFIX + title.strip()[len(COVARIATE_PREFIX) :]
        # Beside a column under our own name, one under another accepted name is something else.
        if ours is None or (ours != name and ours in present and ours in ours_by_name):
            unread += [title] if name else []
        elif positions.setdefault(ours, position) != position:
            raise InvalidCohort(f"{path}: has two columns for {ours}; keep one")
    return positions, unread


def _collect(path: Path, cells: Cells, positions: Mapping[str, int]) -> pl.DataFrame:
    try:
        schema = cells.frame.collect_schema()
        # Every column is read, since Polars notices a row with too many cells only then.
        encoded = cells.frame.select(
            pl.col(name)
            if dtype.is_numeric() or dtype.is_nested()
            else pl.col(name).cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
            for name, dtype in schema.items()
        ).collect(engine="streaming")
    except (OSError, pl.exceptions.PolarsError) as error:
        problem = cells.diagnose() or f"{path}: cannot be read ({first_line(error)})"
        raise InvalidCohort(problem) from None
    named = {ours: pl.col(str(position)) for ours, position in positions.items()}
    return encoded.select(**named).with_row_index(ROW)
