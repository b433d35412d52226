"""Copies of the checkpoints that have served, so that any answer can be replayed."""

from datetime import UTC, datetime

import sqlalchemy as sa

from renalcast.audit.database import insert_if_absent
from renalcast.audit.tables import checkpoints
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.store import checkpoint_from_weights
from renalcast.errors import InvalidCheckpoint


def keep_checkpoint(connection: sa.Connection, checkpoint: Checkpoint) -> None:
    insert_if_absent(
        connection,
        checkpoints,
        sha256=checkpoint.sha256,
        name=checkpoint.name,
        kept_at=datetime.now(UTC),
        weights=checkpoint.weights,
        card=checkpoint.card,
    )


def kept_checkpoint(connection: sa.Connection, sha256: str) -> Checkpoint:
    kept = connection.execute(checkpoints.select().where(checkpoints.c.sha256 == sha256)).first()
    checkpoint = checkpoint_from_weights(kept.weights, kept.card) if kept else None
    if checkpoint is None or checkpoint.sha256 != sha256:
        raise InvalidCheckpoint(f"the database holds no sound copy of checkpoint {sha256}.")
    return checkpoint
