"""Runs the maths off the event loop, for all waiting callers together."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple

from renalcast.api.batching import Batcher
from renalcast.api.metrics import Metrics
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.errors import InvalidRequest
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.request import MAX_POINTS, ForecastRequest
from renalcast.forecasts.service import forecast_many

GROUP_SIZE = 32
# About 14 MB of JSON, which must be committed well within the database's time limit.
MAX_ANSWER_NUMBERS = 2_000_000
_GROUP_NUMBERS = 500_000


class _Job(NamedTuple):
    checkpoint: Checkpoint
    request: ForecastRequest


class Forecaster:
    def __init__(self, metrics: Metrics) -> None:
        self._thread = ThreadPoolExecutor(1, "maths")
        self._groups = Batcher(self._run, _share_of_group)
        self._metrics = metrics

    async def forecast(self, checkpoint: Checkpoint, request: ForecastRequest) -> Answer:
        if _answer_size(request) > MAX_ANSWER_NUMBERS:
            problem = f"the answer would hold over {MAX_ANSWER_NUMBERS:,} numbers"
            raise InvalidRequest("plans", f"{problem}; ask for fewer plans, hours or levels")
        return await self._groups.submit(_Job(checkpoint, request))

    def close(self) -> None:
        self._thread.shutdown()

    async def _run(self, jobs: list[_Job]) -> list[Answer | Exception]:
        self._metrics.group_size.observe(len(jobs))
        return await asyncio.get_running_loop().run_in_executor(self._thread, _by_model, jobs)


def _by_model(jobs: list[_Job]) -> list[Answer | Exception]:
    runs = groupby(jobs, lambda job: job.checkpoint)
    return [
        answer
        for checkpoint, run in runs
        for answer in forecast_many(checkpoint, [job.request for job in run])
    ]


def _share_of_group(job: _Job) -> float:
    return max(1 / GROUP_SIZE, _answer_size(job.request) / _GROUP_NUMBERS)


def _answer_size(request: ForecastRequest) -> float:
    """About how many numbers the answer holds, contrasts included."""
    points = len(request.at_hours or ()) or request.horizon_hours / request.step_hours
    plans = len(request.plans) if request.plans else 3
    signals = len(request.signals) if request.signals else 1
    curves = signals * 4 * (1 + len(request.levels)) + 2 * len(request.thresholds)
    # Too many points are refused later, by a message that names the step.
    return min(points, MAX_POINTS) * plans * curves
