"""Create the tables of live calibration."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

TIME = sa.DateTime(timezone=True)


def _of_record(name: str) -> sa.Column[int]:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    key = sa.ForeignKey("records.number", ondelete="CASCADE")
    return sa.Column(name, number, key, nullable=False, autoincrement=False)


def upgrade() -> None:
    op.create_index("records_by_as_of", "records", ["patient_id", "as_of"])
    op.create_table(
        "calibration_examined",
        _of_record("record"),
        sa.Column("left_out", sa.Text),
        sa.PrimaryKeyConstraint("record"),
    )
    op.create_index("calibration_examined_by_reason", "calibration_examined", ["left_out"])
    op.create_table(
        "calibration_scores",
        sa.Column("result", sa.Text, primary_key=True),
        sa.Column("patient", sa.Text, nullable=False),
        _of_record("forecast_record"),
        _of_record("result_record"),
        sa.Column("caller", sa.Text),
        sa.Column("model_sha256", sa.Text, nullable=False),
        sa.Column("signal", sa.Text, nullable=False),
        sa.Column("unit", sa.Text, nullable=False),
        sa.Column("time", TIME, nullable=False),
        sa.Column("history_h", sa.Double, nullable=False),
        sa.Column("horizon_h", sa.Double, nullable=False),
        sa.Column("is_next", sa.Boolean, nullable=False),
        sa.Column("treated", sa.Boolean, nullable=False),
        sa.Column("observed", sa.Double, nullable=False),
        sa.Column("last_value", sa.Double, nullable=False),
        sa.Column("median", sa.Double, nullable=False),
        sa.Column("rank", sa.Double, nullable=False),
    )
    op.create_index("calibration_scores_by_patient", "calibration_scores", ["patient"])
    op.create_index("calibration_scores_by_forecast", "calibration_scores", ["forecast_record"])
    op.create_index("calibration_scores_by_result", "calibration_scores", ["result_record"])
    op.create_table(
        "calibration_turns",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("taken_until", TIME, nullable=False),
    )
