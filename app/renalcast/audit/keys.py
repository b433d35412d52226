"""API keys. Only a digest is stored: the keys are random, so a fast hash is enough."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from renalcast.audit.database import insert_if_absent
from renalcast.audit.scopes import DEFAULT_PER_MINUTE, Scope
from renalcast.audit.tables import api_keys
from renalcast.errors import RenalcastError

KEY_PREFIX = "rck_"


class InvalidKeyName(RenalcastError):
    code = "invalid-key-name"


@dataclass(frozen=True)
class Key:
    name: str
    scopes: frozenset[Scope]
    per_minute: int
    created_at: datetime
    revoked_at: datetime | None


def create_key(
    connection: sa.Connection,
    name: str,
    scopes: Iterable[str],
    per_minute: int = DEFAULT_PER_MINUTE,
) -> str:
    """Returns the secret, which cannot be had again."""
    # Callers without a key have a colon in their name, so that a key cannot pass for one.
    if not re.fullmatch(r"\w[\w .@-]{0,63}", name):
        raise InvalidKeyName("a key's name is 1 to 64 letters, digits, spaces or . @ _ -")
    secret = KEY_PREFIX + secrets.token_urlsafe(32)
    is_new = insert_if_absent(
        connection,
        api_keys,
        digest=digest(secret),
        name=name,
        scopes=" ".join(sorted({Scope(scope) for scope in scopes})),
        per_minute=per_minute,
        created_at=datetime.now(UTC),
    )
    if not is_new:
        raise InvalidKeyName(
            f"the name {name!r} is taken. Choose another: the record names callers by their "
            "key, so even a revoked key keeps its name."
        )
    return secret


def find_key(connection: sa.Connection, key_digest: str) -> Key | None:
    """The key with this digest, unless it was revoked."""
    live = api_keys.select().where(api_keys.c.digest == key_digest, api_keys.c.revoked_at.is_(None))
    return next(iter(_read(connection, live)), None)


def list_keys(connection: sa.Connection) -> list[Key]:
    return _read(connection, api_keys.select().order_by(api_keys.c.created_at))


def revoke_key(connection: sa.Connection, name: str) -> None:
    now = sa.literal(datetime.now(UTC), api_keys.c.revoked_at.type)
    revocation = api_keys.update().values(revoked_at=sa.func.coalesce(api_keys.c.revoked_at, now))
    if not connection.execute(revocation.where(api_keys.c.name == name)).rowcount:
        raise InvalidKeyName(f"no key is named {name!r}. See `renalcast keys list`.")


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _read(connection: sa.Connection, query: sa.Executable) -> list[Key]:
    return [
        Key(
            row.name,
            frozenset(map(Scope, row.scopes.split())),
            row.per_minute,
            row.created_at,
            row.revoked_at,
        )
        for row in connection.execute(query)
    ]
