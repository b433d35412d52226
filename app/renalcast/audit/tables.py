"""The tables as they are today. `migrations/` builds them, and a test compares the two."""

from datetime import UTC, datetime

import sqlalchemy as sa

metadata = sa.MetaData()

_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


class UtcTime(sa.TypeDecorator[datetime]):
    """A time with its zone, which SQLite would otherwise drop."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        # At either end of the calendar, a time can have no UTC spelling.
        return value and min(max(value, _EARLIEST), _LATEST).astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class Label(sa.TypeDecorator[str]):
    """Outside text that is safe to store and index: Postgres refuses NULs and very long keys."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\\0").encode(errors="replace").decode()[:600]


# SQLite numbers rows by itself only when the column's type is spelled INTEGER.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

records = sa.Table(
    "records",
    metadata,
    sa.Column("number", Serial, primary_key=True),
    sa.Column("id", Label, nullable=False, unique=True),
    sa.Column("at", UtcTime, nullable=False),
    sa.Column("request_id", Label),
    sa.Column("caller", Label),
    sa.Column("door", Label, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("status", sa.SmallInteger),
    sa.Column("reason", Label),
    sa.Column("patient_id", Label),
    sa.Column("as_of", UtcTime),
    sa.Column("model_sha256", sa.Text),
    sa.Column("what_if", sa.Boolean, nullable=False),
    sa.Column("amended", sa.Text),
    # Text, not JSONB, so that the bytes come back as they were delivered.
    sa.Column("request", sa.Text),
    sa.Column("response", sa.Text),
    sa.Index("records_by_time", "at", "number"),
    sa.Index("records_by_patient", "patient_id", "at", "number"),
    sa.Index("records_by_caller", "caller", "at", "number"),
    sa.Index("records_by_outcome", "outcome", "at", "number"),
    sqlite_autoincrement=True,
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("name", Label, nullable=False, unique=True),
    sa.Column("scopes", sa.Text, nullable=False),
    sa.Column("per_minute", sa.Integer, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("revoked_at", UtcTime),
)

checkpoints = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("sha256", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("kept_at", UtcTime, nullable=False),
    sa.Column("weights", sa.LargeBinary, nullable=False),
    sa.Column("card", sa.Text, nullable=False),
)

secrets = sa.Table(
    "secrets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)
