"""The CDS Hooks client tokens already used, so that none can be replayed."""

import hashlib
from datetime import UTC, datetime, timedelta

import orjson
import sqlalchemy as sa

from renalcast.audit.database import insert_if_absent
from renalcast.audit.tables import UtcTime, metadata

# Longer than replicas' clocks can differ, so that none still accepts a token that is forgotten.
_KEPT_AFTER_EXPIRY = timedelta(hours=1)

used_tokens = sa.Table(
    "used_tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("expires_at", UtcTime, nullable=False),
    sa.Index("used_tokens_by_expiry", "expires_at"),
)


def use_token(connection: sa.Connection, issuer: str, token_id: str, expires_at: datetime) -> bool:
    """True the first time only, on whichever replica."""
    token = orjson.dumps([issuer, token_id.encode(errors="replace").hex()])
    digest = hashlib.sha256(token).hexdigest()
    # About one call in 256 clears out what has expired.
    if digest.startswith("00"):
        expired = used_tokens.c.expires_at < datetime.now(UTC) - _KEPT_AFTER_EXPIRY
        connection.execute(used_tokens.delete().where(expired))
    return insert_if_absent(connection, used_tokens, digest=digest, expires_at=expires_at)
