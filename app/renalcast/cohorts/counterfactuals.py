"""The table of known truths that a simulated cohort carries."""

import math
from pathlib import Path

import polars as pl

from renalcast.clinical.history import Treatment
from renalcast.cohorts.files import find_table

HORIZONS_H = (6, 12, 24, 36, 48, 72, 168)
# Timed from the decision. Each inherits the patient's last intensity of its kind.
PLANS: dict[str, tuple[Treatment, ...]] = {
    "none": (),
    "crrt": (Treatment("crrt", 0.0, math.inf),),
    "ihd": (Treatment("ihd", 0.0, 4.0),),
}


def read_counterfactuals(folder: Path) -> pl.DataFrame:
    """Columns: patient_id, at_h, situation, hidden, plan, horizon_h, signal, true, measured."""
    path = find_table(folder, "counterfactuals")
    if path.suffix == ".parquet":
        return pl.read_parquet(path, glob=False)
    return pl.read_csv(path, glob=False)
