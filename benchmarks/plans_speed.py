"""What support, sensitivity, rules and usual care add to a request, in CPU time.

python -m benchmarks.plans_speed
"""

import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import torch

from renalcast.cgp.tuning import tune_process
from renalcast.checkpoints.checkpoint import CONFOUNDING, OUTCOME, Checkpoint, policy_sets
from renalcast.checkpoints.store import load_checkpoints
from renalcast.cohorts.doctors import learn_doctors
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.cohorts.usable import reason_to_leave_out
from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast
from tests.builders import KIDNEY, STOP, typical

ROUNDS = 15


def knowing_a_ward(shipped: Checkpoint) -> Checkpoint:
    """The shipped outcome model with a simulated ward's doctors. No value affects the timing."""
    recipe = shipped.recipe
    with tempfile.TemporaryDirectory() as scratch:
        simulate(Settings(stays=200), counterfactuals=False).write(Path(scratch, "ward"))
        cohort = read_cohort(Path(scratch, "ward"), recipe.vocabulary)
    stays = [stay for stay in cohort if not reason_to_leave_out(stay, recipe)]
    refit = {"drift": torch.zeros(1), "slopes": torch.zeros(len(KIDNEY.treatments))}
    learned = {**policy_sets(*learn_doctors(recipe, stays)), CONFOUNDING: refit}
    return Checkpoint(shipped.manifest, {**shipped.parameter_sets, **learned})


def rule(signal: str, above: float, every_h: float, first_h: float) -> dict[str, Any]:
    return {
        "every_hours": every_h,
        "first_check_hours": first_h,
        "if": {"signal": signal, "above": above, "unit": KIDNEY.signals[signal].unit},
        "then": {"kind": "ihd", "duration_hours": 4},
    }


def heaviest() -> dict[str, Any]:
    """Close to the limits on the moments in a plan and in a request, reading every signal."""
    levels = {"creatinine": 2, "bun": 30, "potassium": 4, "bicarbonate": 26, "urine_output": 40}
    rules = [
        rule(signal, above, 0.8, index / 10) for index, (signal, above) in enumerate(levels.items())
    ]
    plans = [{"treatments": [], "rules": [*rules, rule("bun", 50 + n, 1.5, 0.1)]} for n in range(3)]
    return typical(plans=plans, horizon_hours=168, signals=list(levels))


def cpu_ms(checkpoint: Checkpoint, body: dict[str, Any]) -> float:
    request = parse_request(body)
    start = time.process_time()
    forecast(checkpoint, request)
    return (time.process_time() - start) * 1000


def main() -> None:
    tune_process()
    shipped = load_checkpoints(None)[0]
    ward = knowing_a_ward(shipped)
    bare = Checkpoint(shipped.manifest, {OUTCOME: shipped.parameter_sets[OUTCOME]})
    twelve_hourly = {"treatments": [], "rules": [rule("creatinine", 4, 12, 12)]}
    cases = {
        "Two fixed plans, no policy": (bare, typical()),
        "With support and default sensitivity, shipped model": (shipped, typical()),
        "The same, a model that knows usual care": (ward, typical()),
        "One plan a 12-hourly rule": (ward, typical(plans=[STOP, twelve_hourly])),
        "Full sensitivity analysis": (ward, typical(sensitivity={})),
        "One plan usual care": (
            ward,
            typical(plans=[STOP, {"treatments": [], "usual_care": True}]),
        ),
    }
    rounds = [[cpu_ms(*case) for case in cases.values()] for _ in range(ROUNDS)]
    medians = np.median(rounds, axis=0)
    print("| Request (30 results, 72 h) | CPU ms | Times the first |\n| --- | ---: | ---: |")
    for name, median in zip(cases, medians, strict=True):
        print(f"| {name} | {median:.1f} | {median / medians[0]:.2f} |")
    taken = cpu_ms(ward, heaviest())
    tracemalloc.start()
    cpu_ms(ward, heaviest())
    peak_mb = tracemalloc.get_traced_memory()[1] / 2**20
    name = f"Rules near the limits ({peak_mb:.0f} MB of arrays)"
    print(f"| {name} | {taken:.0f} | {taken / medians[0]:.0f} |")


if __name__ == "__main__":
    main()
