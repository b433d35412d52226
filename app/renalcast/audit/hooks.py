"""What CDS Hooks keeps: clinicians' feedback on cards, and the client tokens already used."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import cast

import orjson
import sqlalchemy as sa
from typing_extensions import TypedDict

from renalcast.audit.database import insert_if_absent
from renalcast.audit.records import Record, add_records
from renalcast.audit.tables import Label, UtcTime, metadata, records

# Longer than replicas' clocks can differ, so that none still accepts a token that is forgotten.
_KEPT_AFTER_EXPIRY = timedelta(hours=1)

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

used_tokens = sa.Table(
    "used_tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("expires_at", UtcTime, nullable=False),
    sa.Index("used_tokens_by_expiry", "expires_at"),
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
    by_digest = {_digest(feedback): feedback for feedback in given}
    # In one order, so that two batches that overlap cannot deadlock.
    for digest, feedback in sorted(by_digest.items()):
        record_id = feedback["card"] if feedback["card"] in known else call.id
        row = {"digest": digest, "record_id": record_id, "caller": call.caller, **feedback}
        insert_if_absent(connection, card_feedback, **row)


def feedback_on(connection: sa.Connection, forecast_id: str) -> list[Feedback]:
    columns = [card_feedback.c[name] for name in Feedback.__annotations__]
    query = sa.select(*columns).where(card_feedback.c.record_id == forecast_id)
    rows = connection.execute(query.order_by(card_feedback.c.at))
    return [cast(Feedback, dict(zip(Feedback.__annotations__, row, strict=True))) for row in rows]


def use_token(connection: sa.Connection, issuer: str, token_id: str, expires_at: datetime) -> bool:
    """True the first time only, on whichever replica."""
    digest = _digest([issuer, token_id.encode(errors="replace").hex()])
    # About one call in 256 clears out what has expired.
    if digest.startswith("00"):
        expired = used_tokens.c.expires_at < datetime.now(UTC) - _KEPT_AFTER_EXPIRY
        connection.execute(used_tokens.delete().where(expired))
    return insert_if_absent(connection, used_tokens, digest=digest, expires_at=expires_at)


def _digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()
