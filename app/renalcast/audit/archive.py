"""Copies of the checkpoints that have served, so that any answer can be replayed."""

import io
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from renalcast.audit.database import insert_if_absent
from renalcast.audit.tables import checkpoints
from renalcast.checkpoints.store import Checkpoint, load_checkpoint
from renalcast.errors import InvalidCheckpoint

_FILES = ("manifest.json", "weights.safetensors", "MODEL_CARD.md")


def pack(folder: Path) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as files:
        for name in _FILES:
            if (folder / name).exists():
                files.write(folder / name, name)
    return archive.getvalue()


def unpack(archive: bytes) -> Checkpoint:
    with TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder)
        return load_checkpoint(Path(folder))


def keep_checkpoint(connection: sa.Connection, checkpoint: Checkpoint, archive: bytes) -> None:
    insert_if_absent(
        connection,
        checkpoints,
        sha256=checkpoint.sha256,
        name=checkpoint.name,
        version=checkpoint.version,
        kept_at=datetime.now(UTC),
        archive=archive,
    )


def kept_checkpoint(connection: sa.Connection, sha256: str) -> Checkpoint:
    query = sa.select(checkpoints.c.archive).where(checkpoints.c.sha256 == sha256)
    archive = connection.scalar(query)
    if archive is None or (checkpoint := unpack(archive)).sha256 != sha256:
        raise InvalidCheckpoint(f"the database holds no sound copy of checkpoint {sha256}.")
    return checkpoint
