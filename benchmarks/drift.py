"""Live calibration on simulated wards, with and without a creatinine assay that shifts one day.

    python -m benchmarks.drift [--wards 1] [--shifts 0 0.1 0.2 -0.2]

A hundred stays begin, six a day or all at once. The service is sent a patient's record after each
creatinine result, and the flag is read when the last stay has ended.
"""

import argparse
import io
import itertools
import math
import tempfile
from contextlib import redirect_stderr
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

from renalcast.api.app import create_app
from renalcast.api.settings import Settings
from renalcast.cgp.tuning import tune_process
from renalcast.checkpoints.recipe import load_recipe
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.requests import STAY_BEGINS, request_at
from renalcast.cohorts.simulator.settings import Settings as WardSettings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.cohorts.stay import Stay
from renalcast.evaluation.tables import markdown
from tests.servers import new_key

VOCABULARY = load_recipe("kidney").vocabulary
STAYS = 100
# The hours between admissions, and the hour at which the assay shifts.
PATTERNS = {"steady": (4.0, 300.0), "all at once": (0.0, 48.0)}


def ward_requests(seed: int, shift: float, pattern: str, around_h: float = math.inf) -> list[dict]:
    """The requests from `around_h` before the assay shifts to as long after, in time order."""
    with tempfile.TemporaryDirectory() as folder:
        simulate(WardSettings(stays=STAYS, seed=seed), counterfactuals=False).write(Path(folder))
        stays = list(read_cohort(folder, VOCABULARY))
    options = {"plans": [{"treatments": []}], "at_hours": [24]}
    (gap_h, shift_h), requests = PATTERNS[pattern], []
    for position, own_clock in enumerate(stays):
        stay = _on_the_ward(own_clock, position * gap_h, shift, shift_h)
        drawn = stay.history.series["creatinine"].between(shift_h - around_h, shift_h + around_h)
        requests += [request_at(stay, hour, VOCABULARY, **options) for hour in drawn.hours.tolist()]
    requests.sort(key=lambda request: request.as_of)
    return [request.model_dump(mode="json", exclude_unset=True) for request in requests]


def _on_the_ward(stay: Stay, admitted_h: float, shift: float, shift_h: float) -> Stay:
    history = stay.history
    series = {name: own.counted_from(-admitted_h) for name, own in history.series.items()}
    creatinine = series["creatinine"]
    factors = np.where(creatinine.hours >= shift_h, 1 + shift, 1)
    series["creatinine"] = replace(creatinine, values=(creatinine.values * factors).round(1))
    runs = tuple(
        replace(run, start_h=run.start_h + admitted_h, end_h=run.end_h + admitted_h)
        for run in history.treatments
    )
    moved = replace(history, series=series, treatments=runs, admitted_h=admitted_h)
    return replace(stay, history=moved)


def monitored(client: TestClient, requests: list[dict]) -> dict:
    """What `/v1/monitoring` says once these requests have been answered and scored."""
    for request in requests:
        client.post("/v1/forecasts", json=request).raise_for_status()
    while not (found := client.get("/v1/monitoring").raise_for_status().json())["up_to_date"]:
        pass
    return found


def _row(seed: int, shift: float, pattern: str) -> list[str]:
    requests = ward_requests(seed, shift, pattern)
    # The service logs every request.
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        url = f"sqlite:///{folder}/record.sqlite"
        headers = new_key(url, "ward", "forecast", "audit")
        with TestClient(create_app(Settings(database_url=url)), headers=headers) as client:
            found = monitored(client, requests)
    flags = [
        f"{alarm['finding']}, from {_hours_after_shift(alarm['first'], pattern):+z.0f} h"
        for alarm in found["drift"]["alarms"]
    ]
    coverage = found["signals"][0]["overall"]["figures"]["coverage_90"]["value"]
    counts = [f"{found['results_scored']:,}", f"{coverage:.0%}"]
    ward = [pattern, f"{shift:+.0%}" if shift else "none", str(seed)]
    return [*ward, "; ".join(flags) or "quiet", *counts]


def _hours_after_shift(time: str, pattern: str) -> float:
    return (datetime.fromisoformat(time) - STAY_BEGINS) / timedelta(hours=1) - PATTERNS[pattern][1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wards", type=int, default=1)
    parser.add_argument("--shifts", type=float, nargs="+", default=[0, 0.1, 0.2, -0.2])
    arguments = parser.parse_args()
    tune_process()
    trials = itertools.product(PATTERNS, arguments.shifts, range(arguments.wards))
    rows = [_row(seed, shift, pattern) for pattern, shift, seed in trials]
    columns = ["Admissions", "Shift", "Ward", "Flag", "Results", "In 90% band"]
    print(markdown(columns, rows, text_columns=4))


if __name__ == "__main__":
    main()
