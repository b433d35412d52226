"""`evaluate` beside the batch route answering the same requests, and at ten times the cohort.

    python -m benchmarks.evaluation_speed [--stays 20]

The route commits to Postgres. `evaluate` also reads the cohort, scores and bootstraps,
but words no assessment.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import httpx

from renalcast.cgp.tuning import tune_process
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.choice import choose_checkpoint
from renalcast.checkpoints.store import load_checkpoints
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.evaluation import forecasting
from renalcast.evaluation.evaluate import Options, evaluate
from renalcast.evaluation.tables import markdown
from renalcast.forecasts.service import forecast_many
from renalcast.web.report.document import report_html
from tests.postgres import Postgres
from tests.servers import ServerProcess

BATCH = 500


def timed(work: Callable, *arguments: object) -> tuple[object, float]:
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def requests_made(*arguments: object) -> list[str]:
    """The JSON of each request that `evaluate` makes, from a run that is not timed."""
    made = []

    def noting(checkpoint, requests, **options):
        made.extend(request.model_dump_json(exclude_unset=True) for request in requests)
        return forecast_many(checkpoint, requests, **options)

    with patch.object(forecasting, "forecast_many", noting):
        evaluate(*arguments)
    return made


def post_in_batches(url: str, requests: list[str]) -> None:
    for first in range(0, len(requests), BATCH):
        body = f'{{"requests":[{",".join(requests[first : first + BATCH])}]}}'
        httpx.post(f"{url}/v1/forecasts/batch", content=body, timeout=600).raise_for_status()


def measure(checkpoint: Checkpoint, url: str, stays: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        simulate(Settings(stays=stays), counterfactuals=False).write(Path(folder))
        arguments = [checkpoint], Path(folder), Options(max_forecasts=10**6)
        requests = requests_made(*arguments)
        run, evaluate_s = timed(evaluate, *arguments)
    _, report_s = timed(report_html, run)
    _, route_s = timed(post_in_batches, url, requests)
    each_ms = [f"{1000 * seconds / len(requests):.1f}" for seconds in (route_s, evaluate_s)]
    ratio = f"{evaluate_s / route_s:.2f}"
    return [f"{stays:,}", f"{len(requests):,}", *each_ms, ratio, f"{report_s:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stays", type=int, default=20)
    stays = parser.parse_args().stays
    tune_process()
    checkpoint = choose_checkpoint(load_checkpoints(None), None)
    with Postgres() as postgres, ServerProcess(postgres.new_database(), "--no-auth") as server:
        url = server.wait_until_ready().url
        rows = [measure(checkpoint, url, size) for size in (3, stays, 10 * stays)]
    headings = ["Stays", "Forecasts", "Batch route, ms each", "`evaluate`, ms each", "Ratio"]
    # The first row only warms both up.
    print(markdown([*headings, "Report, s"], rows[1:], text_columns=0))


if __name__ == "__main__":
    main()
