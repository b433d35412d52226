"""Removing records by age or patient. Nothing else ever deletes one."""

import time
from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa

from renalcast.audit.database import Database
from renalcast.audit.records import Record, add_records
from renalcast.audit.search import Criteria
from renalcast.audit.tables import records

# Small transactions let a running service go on recording.
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Selection:
    counts: dict[str, int]
    patients: int
    first: datetime | None
    last: datetime | None
    # Records that arrive after the operator has agreed are not part of the bargain.
    conditions: list[sa.ColumnElement[bool]]


def select_for_purge(connection: sa.Connection, criteria: Criteria) -> Selection:
    newest = connection.scalar(sa.select(sa.func.max(records.c.number))) or 0
    # The traces of earlier purges name no patient, and stay to explain the gaps.
    conditions = [
        *criteria.conditions(),
        records.c.outcome != "purged",
        records.c.number + 0 <= newest,  # The sum keeps the planner on the criteria's index.
    ]
    by_outcome = sa.select(records.c.outcome, sa.func.count()).group_by(records.c.outcome)
    span = sa.select(
        sa.func.count(records.c.patient_id.distinct()),
        sa.func.min(records.c.at),
        sa.func.max(records.c.at),
    )
    counts = {row[0]: row[1] for row in connection.execute(by_outcome.where(*conditions))}
    patients, first, last = connection.execute(span.where(*conditions)).one()
    return Selection(counts, patients, first, last, conditions)


def purge(database: Database, selection: Selection, trace: Record) -> int:
    """Records `trace` first, so that even a purge that is cut short is accounted for."""
    with database.begin() as connection:
        total = sum(selection.counts.values())
        add_records(connection, [replace(trace, reason=f"{trace.reason}: {total} records")])
    some = sa.select(records.c.number).where(*selection.conditions).limit(_ROWS_AT_ONCE)
    removed, count = 0, _ROWS_AT_ONCE
    while count:
        with database.begin() as connection:
            count = connection.execute(records.delete().where(records.c.number.in_(some))).rowcount
        removed += count
        _make_way(database)
    if database.engine.dialect.name == "sqlite":
        with database.begin() as connection:
            # The log would otherwise go on holding old copies of the rows.
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return removed


def _make_way(database: Database) -> None:
    """SQLite has one writer and no queue: a waiting one looks only every 100 ms."""
    if database.engine.dialect.name == "sqlite":
        time.sleep(0.11)
