"""The record: one row for each answer, refusal, read and purge."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa

from renalcast.audit.tables import records
from renalcast.errors import RenalcastError

# "noted" is a call that needed no forecast, such as an EHR's feedback on a card.
Outcome = Literal["answered", "refused", "noted", "read", "purged"]


class UnknownForecast(RenalcastError):
    code = "unknown-forecast"


@dataclass(frozen=True, kw_only=True)
class Record:
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    request_id: str | None = None
    caller: str | None = None
    # The route or command.
    door: str
    outcome: Outcome
    status: int | None = None
    # Why it was refused, or what was read or purged.
    reason: str | None = None
    patient_id: str | None = None
    as_of: datetime | None = None
    model_sha256: str | None = None
    what_if: bool = False
    # The parts of the answer that the door changed, separated by spaces.
    amended: str | None = None
    request: str | None = None
    response: str | None = None


RECORD_COLUMNS = [records.c[column.name] for column in fields(Record)]
_INSERT = records.insert().inline()


def add_records(connection: sa.Connection, new: Sequence[Record]) -> None:
    connection.execute(_INSERT, [vars(record) for record in new])


def commit_records(connection: sa.Connection, new: Sequence[Record]) -> None:
    """As the whole of a transaction. One row needs no BEGIN and COMMIT, a round trip each."""
    if len(new) == 1:
        connection.execution_options(isolation_level="AUTOCOMMIT")
    add_records(connection, new)


def find_answer(connection: sa.Connection, forecast_id: str) -> Record:
    """The record of one answer. The caller records the read."""
    query = sa.select(*RECORD_COLUMNS).where(records.c.id == forecast_id)
    row = connection.execute(query).first()
    if row is None or row.outcome != "answered":
        raise UnknownForecast("id: no forecast with this id is on record. It may have been purged.")
    return Record(**row._asdict())


def exchange_json(record: Record) -> str:
    """An answer's request and response in one document, each spelled as it was."""
    return f'{{"request":{record.request},"response":{record.response}}}'


def try_writing(connection: sa.Connection, size_bytes: int) -> None:
    """Do the work of recording and leave no trace. A full disk still answers `SELECT 1`."""
    probe = Record(door="probe", outcome="read", response=os.urandom(size_bytes // 2).hex())
    add_records(connection, [probe])
    connection.execute(records.delete().where(records.c.id == probe.id))
