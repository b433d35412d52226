"""Write a simulated tumour cohort, for trying the `tumour` recipe."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.experiments.tumour_model import as_tables
from benchmarks.experiments.tumour_simulator import draw_patients, treat
from renalcast.cohorts.formats import TableFormat
from renalcast.cohorts.write import write_cohort


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--patients", type=int, default=10_000, help="small tumours are left out")
    parser.add_argument("--gamma", type=float, default=2, help="how much dosing follows size")
    arguments = parser.parse_args()
    courses = treat(draw_patients(arguments.patients, np.random.default_rng(0)), arguments.gamma)
    write_cohort(as_tables(courses), arguments.folder, table_format=TableFormat.CSV)


if __name__ == "__main__":
    main()
