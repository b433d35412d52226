"""Timestamps as exports spell them, turned into hours. An ambiguous one is never guessed."""

from collections.abc import Sequence

import polars as pl

from renalcast.cohorts.mapping import MAPPING_FILE, ExportMapping
from renalcast.cohorts.sheet import Sheet

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?:(?:t|,?\s+|:)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"\s*(?P<half>[ap]m)?\s*(?P<offset>z|utc|[+-]\d\d(?::?\d\d)?)?)?$"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_YEAR_FIRST = r"^(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"
_DOTTED = {
    "day-first": r"^(?P<day>\d\d?)\.(?P<month>\d\d?)\." + _YEAR,
    "month-first": r"^(?P<month>\d\d?)\.(?P<day>\d\d?)\." + _YEAR,
}
_NAMED_MONTH = r"^(?P<day>\d\d?)[-\s]?(?P<month>[a-z]{3})[a-z]*[-\s]?" + _YEAR
_NAMED_MONTH_FIRST = r"^(?P<month>[a-z]{3})[a-z]*\s(?P<day>\d\d?),?\s" + _YEAR
_BY_ORDER = {
    "day-first": r"^(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]" + _YEAR,
    "month-first": r"^(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/]" + _YEAR,
}
_EITHER_ORDER = r"^\d\d?[-/]\d\d?[-/]\d\d"
_PROOF_OF = {
    "day-first": r"^(1[3-9]|[23]\d)[-/]\d\d?[-/]\d\d",
    "month-first": r"^\d\d?[-/](1[3-9]|[23]\d)[-/]\d\d",
}
_HAS_OFFSET = r"(?i):\d\d(\.\d+)?\s*([ap]m)?\s*(z|utc|[+-]\d\d(:?\d\d)?)$"
# A spreadsheet's own count of days, as a cell that lost its date format shows it.
_DAY_SERIAL = r"^[2-9]\d{4}([.,]\d+)?$"
_DAYS_TO_1970 = 25569
_LOOKS_LIKE_A_DATE = r"\d:\d\d|\d[-/.]\w+[-/.]\d"

Column = tuple[Sheet, str]


def holds_timestamps(sheet: Sheet, column: str) -> bool:
    """Whether a column meant for hours has timestamps instead, going by its first cells."""
    if column not in sheet:
        return False
    first_cells = sheet.frame[column].drop_nulls().head(20).cast(pl.String)
    return 2 * first_cells.str.contains(_LOOKS_LIKE_A_DATE).sum() > len(first_cells)


class Calendar:
    """The date order and time zone that all of a cohort's timestamp `columns` share."""

    def __init__(self, columns: Sequence[Column], mapping: ExportMapping) -> None:
        self._zone = mapping.time_zone
        self._order = mapping.date_order or _shown_order(columns)
        self._dotted = _DOTTED[mapping.date_order or "day-first"]
        if self._zone is None and _any_match(columns, _HAS_OFFSET):
            for sheet, column in columns:
                sheet.refuse(
                    ~sheet.matches(column, _HAS_OFFSET) & ~sheet.is_missing(column),
                    column,
                    f"has no offset, though other times do; set `time_zone` in {MAPPING_FILE}",
                )

    def instants(self, sheet: Sheet, column: str, *, needs_clock: bool = True) -> pl.Series:
        instants = sheet.convert(column, self._parse)
        present = ~sheet.is_missing(column)
        skipped = ", or is skipped or repeated by a clock change" if self._zone else ""
        sheet.refuse(
            instants.is_null() & present,
            column,
            f"is not a time such as 2026-03-01 06:00{skipped}",
        )
        if needs_clock:
            timed = sheet.matches(column, f":|{_DAY_SERIAL}")
            sheet.refuse(present & ~timed, column, "has no time of day")
        return instants

    def _parse(self, text: pl.Series) -> pl.Series:
        text = _without_serials(text.str.to_lowercase())
        instants = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(text))
        for date in (
            _YEAR_FIRST,
            _BY_ORDER[self._order],
            self._dotted,
            _NAMED_MONTH,
            _NAMED_MONTH_FIRST,
        ):
            if instants.null_count() == text.null_count():
                break
            parts = text.str.extract_groups(date + _CLOCK).struct.unnest()
            instants = instants.fill_null(parts.select(self._instant()).to_series())
        return instants

    def _instant(self) -> pl.Expr:
        """The instant, in UTC where the offset or zone is known, from a pattern's groups."""
        year, hour = pl.col("year").cast(pl.Int32, strict=False), pl.col("hour")
        month = pl.col("month").replace({name: str(n) for n, name in enumerate(_MONTHS, 1)})
        hour = hour.cast(pl.Int32, strict=False).fill_null(0)
        hour = (
            pl.when(pl.col("half").is_null())
            .then(hour)
            .when(hour <= 12)
            .then(hour % 12 + 12 * (pl.col("half") == "pm"))
        )
        wall = pl.format(
            "{}-{}-{} {}:{}:{}",
            pl.when(year < 100).then(year + 2000).otherwise(year),
            month,
            "day",
            hour,
            pl.col("minute").fill_null("00"),
            pl.col("second").fill_null("00"),
        ).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        digits = pl.col("offset").str.replace(":", "").str.pad_end(5, "0")
        hhmm = digits.cast(pl.Int64, strict=False).fill_null(0)
        offset = pl.duration(minutes=hhmm.sign() * (hhmm.abs() // 100 * 60 + hhmm.abs() % 100))
        zoned = wall.dt.replace_time_zone(
            self._zone or "UTC", ambiguous="null", non_existent="null"
        )
        return (
            pl.when(pl.col("offset").is_null())
            .then(zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
            .otherwise(wall - offset)
        )


def _without_serials(text: pl.Series) -> pl.Series:
    is_serial = text.str.contains(_DAY_SERIAL).fill_null(False)
    if not is_serial.any():
        return text
    days = text.str.replace(",", ".").cast(pl.Float64, strict=False) - _DAYS_TO_1970
    seconds = (days * 86400).round().set(~is_serial, None).cast(pl.Int64)
    return (seconds * 1000).cast(pl.Datetime("ms")).dt.to_string("%F %T").fill_null(text)


def _shown_order(columns: Sequence[Column]) -> str:
    """The order that some day over 12 proves. Dates that contradict it fail to parse later."""
    if _any_match(columns, _EITHER_ORDER):
        for order, proof in _PROOF_OF.items():
            if _any_match(columns, proof):
                return order
        for sheet, column in columns:
            sheet.refuse(
                sheet.matches(column, _EITHER_ORDER),
                column,
                f'is ambiguous; set date_order = "day-first" or "month-first" in {MAPPING_FILE}',
            )
    return "day-first"


def _any_match(columns: Sequence[Column], pattern: str) -> bool:
    return any(sheet.distinct(column).str.contains(pattern).any() for sheet, column in columns)


def hours_between(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    return (end - start).dt.total_microseconds() / 3.6e9
