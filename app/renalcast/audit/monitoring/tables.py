"""Live calibration's tables. A row goes when a record that it was drawn from is purged."""

import sqlalchemy as sa

from renalcast.audit.tables import Label, Serial, UtcTime, metadata, records


def _of_record(name: str) -> sa.Column[int]:
    key = sa.ForeignKey(records.c.number, ondelete="CASCADE")
    return sa.Column(name, Serial, key, nullable=False, autoincrement=False)


# Finds a patient's earlier forecasts, however often that patient has been posted.
sa.Index("records_by_as_of", records.c.patient_id, records.c.as_of)

# The answers whose requests have been searched for new results.
examined = sa.Table(
    "calibration_examined",
    metadata,
    _of_record("record"),
    # Why some of its results were not scored, if any were not.
    sa.Column("left_out", sa.Text),
    sa.PrimaryKeyConstraint("record"),
    sa.Index("calibration_examined_by_reason", "left_out"),
)

scores = sa.Table(
    "calibration_scores",
    metadata,
    # A digest of caller, patient, signal and time, so that no result can count twice.
    sa.Column("result", sa.Text, primary_key=True),
    # A digest of caller and patient.
    sa.Column("patient", sa.Text, nullable=False),
    _of_record("forecast_record"),
    _of_record("result_record"),
    sa.Column("caller", Label),
    sa.Column("model_sha256", sa.Text, nullable=False),
    sa.Column("signal", sa.Text, nullable=False),
    sa.Column("unit", sa.Text, nullable=False),
    sa.Column("time", UtcTime, nullable=False),
    # How far back the results went that the forecast was made from.
    sa.Column("history_h", sa.Double, nullable=False),
    sa.Column("horizon_h", sa.Double, nullable=False),
    sa.Column("is_next", sa.Boolean, nullable=False),
    sa.Column("treated", sa.Boolean, nullable=False),
    sa.Column("observed", sa.Double, nullable=False),
    sa.Column("last_value", sa.Double, nullable=False),
    sa.Column("median", sa.Double, nullable=False),
    # The share of the forecast that lay below the result.
    sa.Column("rank", sa.Double, nullable=False),
    sa.Index("calibration_scores_by_patient", "patient"),
    sa.Index("calibration_scores_by_forecast", "forecast_record"),
    sa.Index("calibration_scores_by_result", "result_record"),
)

# One row, which says until when some worker has the job of scoring.
turns = sa.Table(
    "calibration_turns",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("taken_until", UtcTime, nullable=False),
)
