"""Keep feedback on CDS Hooks cards, and the ids of client tokens that were used."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    record = sa.ForeignKey("records.id", ondelete="CASCADE")
    op.create_table(
        "card_feedback",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("record_id", sa.Text, record, nullable=False),
        sa.Column("caller", sa.Text),
        sa.Column("card", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("suggestions", sa.Text),
        sa.Column("reason_system", sa.Text),
        sa.Column("reason_code", sa.Text),
        sa.Column("comment", sa.Text),
    )
    op.create_index("card_feedback_by_record", "card_feedback", ["record_id"])
    op.create_table(
        "used_tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("expires_at", TIME, nullable=False),
    )
    op.create_index("used_tokens_by_expiry", "used_tokens", ["expires_at"])
