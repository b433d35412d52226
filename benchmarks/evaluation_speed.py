"""`evaluate` beside the bare forecasts that it makes, and at ten times the cohort.

    python -m benchmarks.evaluation_speed [--stays 20]

Times are of the processor, so that other work on the machine matters little.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

from renalcast.cgp.threads import use_one_thread
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.choice import choose_checkpoint
from renalcast.checkpoints.store import load_checkpoints
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.evaluation import forecasting
from renalcast.evaluation.evaluate import Options, evaluate
from renalcast.evaluation.tables import markdown
from renalcast.forecasts.service import forecast
from renalcast.web.report.document import report_html


def timed(work: Callable, *arguments: object) -> tuple[object, float]:
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def measure(checkpoint: Checkpoint, stays: int) -> list[str]:
    forecasting_s = []

    def clocked(*arguments: object) -> object:
        answers, seconds = timed(forecast, *arguments)
        forecasting_s.append(seconds)
        return answers

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(forecasting, "forecast", clocked),
    ):
        simulate(Settings(stays=stays), counterfactuals=False).write(Path(folder))
        run, whole_s = timed(evaluate, [checkpoint], Path(folder), Options(max_forecasts=10**6))
    count, bare_s = run.evaluation.models[0].forecasts, sum(forecasting_s)
    each_ms = [f"{1000 * seconds / count:.1f}" for seconds in (bare_s, whole_s)]
    _, report_s = timed(report_html, run)
    return [f"{stays:,}", f"{count:,}", *each_ms, f"{whole_s / bare_s:.2f}", f"{report_s:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stays", type=int, default=20)
    stays = parser.parse_args().stays
    use_one_thread()
    checkpoint = choose_checkpoint(load_checkpoints(None), None)
    measure(checkpoint, 3)
    headings = ["Stays", "Forecasts", "`forecast`, ms each", "`evaluate`, ms each", "Ratio"]
    rows = [measure(checkpoint, size) for size in (stays, 10 * stays)]
    print(markdown([*headings, "Report, s"], rows, text_columns=0))


if __name__ == "__main__":
    main()
