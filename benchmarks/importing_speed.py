"""`import mimic` on a generated labevents table, beside Polars' bare filtered scan of it.

    python -m benchmarks.importing_speed [--rows 50000000] [--gzip]

As in MIMIC-IV's demo, a ninth of the rows are of the four tests that are kept, and a fifth of
all rows name no admission. Each contender runs in its own process, start-up included.
They take turns; the table has the best time and the worst memory of each.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from renalcast.cohorts.importers.mimic_codes import LABS

ROUNDS = 3
ROWS_PER_STAY = 400
ITEMS = np.array([*LABS, *range(51100, 51132)])
START = np.datetime64("2150-01-01T00:00", "ms")

BARE_SCAN = f"""
import sys, polars as pl
rows = pl.scan_csv(sys.argv[1], infer_schema=False, schema_overrides={{
    "subject_id": pl.Int32, "hadm_id": pl.Int32, "itemid": pl.Int32, "valuenum": pl.Float64}})
rows = rows.select("subject_id", "hadm_id", "itemid", "charttime", "valuenum")
rows.filter(pl.col("itemid").is_in({list(LABS)})).collect(engine="streaming")
"""


def generate(folder: Path, rows: int, zipped: bool) -> Path:
    rng = np.random.default_rng(0)
    people = np.arange(rows // ROWS_PER_STAY + 1)
    admitted = START + rng.integers(0, 5_000_000, len(people)).astype("m8[m]")
    ids = pl.DataFrame({"subject_id": 10_000_000 + people})
    ids.with_columns(gender=pl.lit("F"), anchor_age=60, anchor_year=2150).write_csv(
        folder / "patients.csv"
    )
    ids.with_columns(
        hadm_id=20_000_000 + people, admittime=admitted, dischtime=admitted + np.timedelta64(9, "D")
    ).write_csv(folder / "admissions.csv", datetime_format="%F %T")

    path = folder / ("labevents.csv.gz" if zipped else "labevents.csv")
    with gzip.open(path, "wb", compresslevel=1) if zipped else path.open("wb") as file:
        for first in range(0, rows, 250_000):
            batch = lab_rows(np.arange(first, min(first + 250_000, rows)), admitted, rng)
            file.write(batch.write_csv(include_header=not first, datetime_format="%F %T").encode())
    return path


def lab_rows(row: np.ndarray, admitted: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    person = row // ROWS_PER_STAY
    drawn = admitted[person] + (row % ROWS_PER_STAY // len(ITEMS) * 1013).astype("m8[m]")
    value = rng.uniform(2, 9, len(row)).round(1)
    return pl.select(
        labevent_id=row,
        subject_id=10_000_000 + person,
        hadm_id=pl.when(pl.Series(rng.random(len(row)) > 0.2)).then(20_000_000 + person),
        specimen_id=row // len(ITEMS),
        itemid=ITEMS[row % ROWS_PER_STAY % len(ITEMS)],
        order_provider_id=None,
        charttime=drawn,
        storetime=drawn + np.timedelta64(50, "m"),
        value=value,
        valuenum=value,
        valueuom=pl.lit("mg/dL"),
        ref_range_lower=0.4,
        ref_range_upper=1.1,
        flag=pl.lit("abnormal"),
        priority=pl.lit("ROUTINE"),
        comments=pl.when(pl.Series(row % 9 == 0)).then(
            pl.lit('Verified, by "replicate" analysis.')
        ),
    )


def measure(command: list[str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak resident megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--gzip", action="store_true", help="as PhysioNet publishes it")
    options = parser.parse_args()
    renalcast = str(Path(sys.executable).with_name("renalcast"))
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        source.mkdir()
        labevents = generate(source, options.rows, options.gzip)
        arguments = ["import", "mimic", str(source), "--out", f"{scratch}/cohort", "--force"]
        commands = {
            "Bare filtered scan": [sys.executable, "-c", BARE_SCAN, str(labevents)],
            "`import mimic`": [renalcast, *arguments],
        }
        rounds = [[measure(command) for command in commands.values()] for _ in range(ROUNDS)]
        results = {
            name: (*runs[:, :2].min(axis=0), runs[:, 2].max())
            for name, runs in zip(commands, np.array(rounds).swapaxes(0, 1), strict=True)
        }
        print(
            f"{options.rows:,} rows, {labevents.stat().st_size / 1e6:,.0f} MB of {labevents.name}\n"
        )
    print("| | Seconds | CPU seconds | Peak MB | Speed against the scan |")
    print("| --- | --- | --- | --- | --- |")
    scan_s = results["Bare filtered scan"][0]
    for name, (wall_s, cpu_s, peak_mb) in results.items():
        print(f"| {name} | {wall_s:.1f} | {cpu_s:.1f} | {peak_mb:,.0f} | {scan_s / wall_s:.2f} |")


if __name__ == "__main__":
    main()
