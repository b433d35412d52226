"""Random secrets that all replicas agree on."""

import os

import sqlalchemy as sa

from renalcast.audit.database import insert_if_absent
from renalcast.audit.tables import secrets


def shared_secret(connection: sa.Connection, name: str) -> bytes:
    """The secret of this name, made on first use."""
    insert_if_absent(connection, secrets, name=name, value=os.urandom(32))
    query = sa.select(secrets.c.value).where(secrets.c.name == name)
    return bytes(connection.execute(query).scalar_one())
