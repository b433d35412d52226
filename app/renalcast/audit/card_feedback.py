"""Clinicians' feedback on CDS Hooks cards."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import cast

import orjson
import sqlalchemy as sa
from typing_extensions import TypedDict

from renalcast.audit.database import insert_if_absent
from renalcast.audit.records import Record, add_records
from renalcast.audit.tables import Label, UtcTime, metadata, records

card_feedback = sa.Table(
    "card_feedback",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    # The card's record, or the feedback call's own if that is unknown. A purge takes both.
    sa.Column("record_id", Label, sa.ForeignKey("records.id", ondelete="CASCADE"), nullable=False),
    sa.Column("caller", Label),
    sa.Column("card", Label, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("at", UtcTime, nullable=False),
    sa.Column("suggestions", sa.Text),
    sa.Column("reason_system", sa.Text),
    sa.Column("reason_code", sa.Text),
    sa.Column("comment", sa.Text),
    sa.Index("card_feedback_by_record", "record_id"),
)


class Feedback(TypedDict):
    card: str
    outcome: str
    at: datetime
    suggestions: str | None
    reason_system: str | None
    reason_code: str | None
    comment: str | None


def add_feedback(connection: sa.Connection, call: Record, given: Sequence[Feedback]) -> None:
    """Records the call, and each item that is not on record already."""
    add_records(connection, [call])
    cards = {feedback["card"] for feedback in given}
    known = set(connection.scalars(sa.select(records.c.id).where(records.c.id.in_(cards))))
    by_digest = {hashlib.sha256(orjson.dumps(each)).hexdigest(): each for each in given}
    # In one order, so that two batches that overlap cannot deadlock.
    for digest, feedback in sorted(by_digest.items()):
        record_id = feedback["card"] if feedback["card"] in known else call.id
        row = {"digest": digest, "record_id": record_id, "caller": call.caller, **feedback}
        insert_if_absent(connection, card_feedback, **row)


def feedback_on(connection: sa.Connection, forecast_id: str) -> list[Feedback]:
    columns = [card_feedback.c[name] for name in Feedback.__annotations__]
    query = sa.select(*columns).where(card_feedback.c.record_id == forecast_id)
    rows = connection.execute(query.order_by(card_feedback.c.at))
    # A row's own keys are a subclass of str, which orjson refuses.
    return [cast(Feedback, dict(zip(Feedback.__annotations__, row, strict=True))) for row in rows]
