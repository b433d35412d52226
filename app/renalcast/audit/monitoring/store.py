"""What live calibration reads from the record, and what it writes back."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from renalcast.audit.database import insert_if_absent
from renalcast.audit.monitoring.tables import examined, scores, turns
from renalcast.audit.tables import records

# Replicas commit out of order, so a record can appear this far behind the newest.
OVERTAKING = 2_000
TURN = timedelta(seconds=10)
MAX_EARLIER_FORECASTS = 1_000

_SCORABLE = (
    # The empty string keeps the planner from the index of outcomes, which nearly all rows share.
    records.c.outcome + "" == "answered",
    records.c.patient_id.is_not(None),
    ~records.c.what_if,
)


@dataclass(frozen=True, slots=True)
class Answered:
    """A record of an answer about a named patient, without its request."""

    number: int
    caller: str | None
    patient_id: str
    as_of: datetime
    model_sha256: str

    @property
    def patient(self) -> str:
        """Two callers may use one id for different people."""
        return _digest(self.caller, self.patient_id)

    def result(self, signal: str, time: datetime) -> str:
        # To the minute, as one door may send seconds that another drops.
        return _digest(self.patient, signal, int(time.timestamp() + 0.5) // 60)


@dataclass(frozen=True, slots=True)
class Score:
    """One row of `scores`."""

    result: str
    patient: str
    forecast_record: int
    result_record: int
    caller: str | None
    model_sha256: str
    signal: str
    unit: str
    time: datetime
    history_h: float
    horizon_h: float
    is_next: bool
    treated: bool
    observed: float
    last_value: float
    median: float
    rank: float


@dataclass(frozen=True, slots=True)
class Waiting:
    """The oldest answers not yet examined, each with whether its patient has an earlier one."""

    answers: list[tuple[Answered, bool]]
    # No later search need look at this record or those before it.
    settled_to: int


_ANSWERED = [records.c[column.name] for column in fields(Answered)]


def waiting(connection: sa.Connection, settled_to: int, limit: int) -> Waiting:
    newest = connection.scalar(sa.select(sa.func.max(records.c.number))) or 0
    last_examined = connection.scalar(sa.select(sa.func.max(examined.c.record))) or 0
    settled_to = max(settled_to, last_examined - OVERTAKING)
    earlier = records.alias()
    has_earlier = sa.exists().where(
        earlier.c.patient_id == records.c.patient_id,
        earlier.c.as_of < records.c.as_of,
    )
    unexamined = ~sa.exists().where(examined.c.record == records.c.number)
    query = sa.select(*_ANSWERED).where(records.c.number > settled_to, *_SCORABLE, unexamined)
    rows = connection.execute(query.add_columns(has_earlier).order_by("number").limit(limit))
    answers = [(Answered(*row[:-1]), bool(row[-1])) for row in rows]
    return Waiting(answers, settled_to if answers else max(settled_to, newest - OVERTAKING))


def take_turn(connection: sa.Connection) -> bool:
    """Turns only save work. If two workers score one result, its key still lets one row in."""
    now = datetime.now(UTC)
    if insert_if_absent(connection, turns, name="scoring", taken_until=now + TURN):
        return True
    # A turn far ahead was taken by a replica whose clock was wrong.
    free = ~turns.c.taken_until.between(now, now + 2 * TURN)
    return (
        connection.execute(turns.update().where(free).values(taken_until=now + TURN)).rowcount > 0
    )


def end_turn(connection: sa.Connection, passed_over: Sequence[int]) -> None:
    """`passed_over` are records that had no earlier forecast to score."""
    unexamined = ~sa.exists().where(examined.c.record == records.c.number)
    numbers = sa.select(records.c.number).where(records.c.number.in_(passed_over), unexamined)
    connection.execute(examined.insert().from_select(["record"], numbers))
    connection.execute(turns.update().values(taken_until=datetime.now(UTC) - TURN))


def earlier_forecasts(connection: sa.Connection, later: Answered) -> list[Answered]:
    """Those for the same caller's patient, from the latest `as_of` back."""
    query = sa.select(*_ANSWERED).where(
        *_SCORABLE,
        records.c.patient_id == later.patient_id,
        records.c.caller.is_not_distinct_from(later.caller),
        records.c.number + 0 < later.number,
        records.c.as_of < later.as_of,
    )
    newest_first = query.order_by(records.c.as_of.desc(), records.c.number.desc())
    return [Answered(*row) for row in connection.execute(newest_first.limit(MAX_EARLIER_FORECASTS))]


def request_text(connection: sa.Connection, answered: Answered) -> str | None:
    """None if it has just been purged."""
    query = sa.select(records.c.request).where(records.c.number == answered.number)
    text: str | None = connection.scalar(query)
    return text


def results_scored(connection: sa.Connection, answered: Answered) -> set[str]:
    query = sa.select(scores.c.result).where(scores.c.patient == answered.patient)
    return set(connection.scalars(query))


def add_scores(
    connection: sa.Connection, answered: Answered, new: Sequence[Score], left_out: str | None
) -> None:
    insert_if_absent(connection, examined, record=answered.number, left_out=left_out)
    for score in new:
        insert_if_absent(connection, scores, **asdict(score))


@dataclass(frozen=True, slots=True)
class ScoreFilter:
    """Which scores to read. `model` is a checkpoint's version or SHA-256."""

    caller: str | None = None
    model: str | None = None
    until: datetime | None = None

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        conditions = [scores.c.caller == self.caller] if self.caller else []
        if self.model:
            conditions.append(scores.c.model_sha256.startswith(self.model, autoescape=True))
        return conditions + ([scores.c.time <= self.until] if self.until else [])


def latest_scores(connection: sa.Connection, which: ScoreFilter, limit: int) -> list[Score]:
    """The last to arrive, in the order in which they were drawn.

    Were they chosen by their own times, results dated in the future would hide all later ones.
    """
    query = scores.select().where(*which.conditions()).order_by(scores.c.result_record.desc())
    found = [Score(*row) for row in connection.execute(query.limit(limit))]
    return sorted(found, key=lambda score: (score.time, score.result))


def count_scores(connection: sa.Connection, which: ScoreFilter) -> int:
    query = sa.select(sa.func.count()).select_from(scores).where(*which.conditions())
    return connection.scalar(query) or 0


def count_left_out(connection: sa.Connection) -> dict[str, int]:
    reason = examined.c.left_out
    query = sa.select(reason, sa.func.count()).where(reason > "").group_by(reason)
    return {row[0]: row[1] for row in connection.execute(query)}


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
