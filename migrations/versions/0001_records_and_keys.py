"""Create the record, the keys, the kept checkpoints and the shared secrets."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "records",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("at", TIME, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("caller", sa.Text),
        sa.Column("door", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("status", sa.SmallInteger),
        sa.Column("reason", sa.Text),
        sa.Column("patient_id", sa.Text),
        sa.Column("as_of", TIME),
        sa.Column("model_sha256", sa.Text),
        sa.Column("what_if", sa.Boolean, nullable=False),
        sa.Column("amended", sa.Text),
        sa.Column("request", sa.Text),
        sa.Column("response", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_index("records_by_time", "records", ["at", "number"])
    op.create_index("records_by_patient", "records", ["patient_id", "at", "number"])
    op.create_index("records_by_caller", "records", ["caller", "at", "number"])
    op.create_index("records_by_outcome", "records", ["outcome", "at", "number"])
    op.create_table(
        "api_keys",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("scopes", sa.Text, nullable=False),
        sa.Column("per_minute", sa.Integer, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("revoked_at", TIME),
    )
    op.create_table(
        "checkpoints",
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("kept_at", TIME, nullable=False),
        sa.Column("weights", sa.LargeBinary, nullable=False),
        sa.Column("card", sa.Text, nullable=False),
    )
    op.create_table(
        "secrets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.LargeBinary, nullable=False),
    )
