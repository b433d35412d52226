"""Finding records by patient, caller and time, newest first, a page at a time."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from typing import cast

import sqlalchemy as sa
from typing_extensions import TypedDict

from renalcast.audit.records import RECORD_COLUMNS, Outcome, Record
from renalcast.audit.tables import records

CURSOR_PATTERN = r"^[0-9]{1,17}-[0-9]{1,18}$"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Summary(TypedDict):
    """A record without its request and response."""

    id: str
    at: datetime
    request_id: str | None
    caller: str | None
    door: str
    outcome: Outcome
    status: int | None
    reason: str | None
    patient_id: str | None
    as_of: datetime | None
    model_sha256: str | None
    what_if: bool


SUMMARY_FIELDS = list(Summary.__annotations__)


def summary_of(record: Record) -> Summary:
    return cast(Summary, {name: getattr(record, name) for name in SUMMARY_FIELDS})


@dataclass(frozen=True)
class Criteria:
    """Whatever is given must hold. Times are when the record was made, `until` excluded."""

    patient_id: str | None = None
    caller: str | None = None
    outcome: Outcome | None = None
    since: datetime | None = None
    until: datetime | None = None

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        # The rarest first. SQLite keeps no statistics, so the others are hidden from their indexes.
        names = ["caller", "outcome"] if self.outcome == "answered" else ["outcome", "caller"]
        given = [name for name in ("patient_id", *names) if getattr(self, name) is not None]
        conditions = [
            (records.c[name].concat("") if rank else records.c[name]) == getattr(self, name)
            for rank, name in enumerate(given)
        ]
        if self.since:
            conditions.append(records.c.at >= self.since)
        if self.until:
            conditions.append(records.c.at < self.until)
        return conditions

    def __str__(self) -> str:
        """For the record of a read or purge. It outlives a purge, so it names no patient."""
        parts = [
            "one patient" if part.name == "patient_id" else f"{part.name} {value}"
            for part in fields(self)
            if (value := getattr(self, part.name)) is not None
        ]
        return ", ".join(parts) or "everything"


@dataclass(frozen=True)
class Page:
    records: list[Record]
    # The cursor of the following page; None on the last.
    next: str | None


def search(
    connection: sa.Connection,
    criteria: Criteria,
    limit: int,
    cursor: str | None = None,
    *,
    with_bodies: bool = False,
) -> Page:
    columns = RECORD_COLUMNS if with_bodies else [records.c[name] for name in SUMMARY_FIELDS]
    query = (
        sa.select(records.c.number, *columns)
        .where(*criteria.conditions())
        .order_by(records.c.at.desc(), records.c.number.desc())
        .limit(limit + 1)
    )
    if cursor:
        microseconds, number = map(int, cursor.split("-"))
        position = (_EPOCH + microseconds * _MICROSECOND, number)
        query = query.where(sa.tuple_(records.c.at, records.c.number) < position)
    rows = connection.execute(query).all()
    names = [column.name for column in columns]
    found = [Record(**dict(zip(names, row[1:], strict=True))) for row in rows[:limit]]
    if len(rows) <= limit:
        return Page(found, None)
    last = rows[limit - 1]
    return Page(found, f"{(last.at - _EPOCH) // _MICROSECOND}-{last.number}")
