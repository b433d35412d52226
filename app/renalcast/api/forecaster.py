"""Runs the maths for all waiting callers together, and off the event loop unless it is brief."""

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
# A light request is within all of these. Each point and threshold costs a pass over the paths.
_LIGHT_ENTRIES, _LIGHT_NUMBERS, _LIGHT_POINTS, _LIGHT_THRESHOLDS = 100, 5_000, 170, 2
# How many results a plan, and each run of treatment in it, cost about as much as.
_PLAN_ENTRIES, _RUN_ENTRIES = 10, 3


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
        if len(jobs) == 1 and _is_light(jobs[0].request):
            return _by_model(jobs)
        return await asyncio.get_running_loop().run_in_executor(self._thread, _by_model, jobs)


def _by_model(jobs: list[_Job]) -> list[Answer | Exception]:
    runs = groupby(jobs, lambda job: job.checkpoint)
    return [
        answer
        for checkpoint, run in runs
        for answer in forecast_many(checkpoint, [job.request for job in run])
    ]


def _is_light(request: ForecastRequest) -> bool:
    """Whether it takes a few milliseconds: too few to stall others, or to be worth a thread."""
    plans, history = request.plans or [], request.history
    last_h = max(request.at_hours) if request.at_hours else request.horizon_hours
    runs = sum(
        1 + (last_h / run.repeat_every_hours if run.repeat_every_hours else 0)
        for plan in plans
        for run in plan.treatments
    )
    entries = len(history.measurements) + len(history.treatments)
    return (
        entries + _PLAN_ENTRIES * len(plans) + _RUN_ENTRIES * runs <= _LIGHT_ENTRIES
        and _points(request) <= _LIGHT_POINTS
        and len(request.thresholds) <= _LIGHT_THRESHOLDS
        and _answer_size(request) <= _LIGHT_NUMBERS
        and not (request.sensitivity or any(plan.rules or plan.usual_care for plan in plans))
    )


def _share_of_group(job: _Job) -> float:
    return max(1 / GROUP_SIZE, _answer_size(job.request) / _GROUP_NUMBERS)


def _answer_size(request: ForecastRequest) -> float:
    """About how many numbers the answer holds, contrasts included."""
    plans = len(request.plans) if request.plans else 3
    signals = len(request.signals) if request.signals else 1
    curves = signals * 4 * (1 + len(request.levels)) + 2 * len(request.thresholds)
    # Too many points are refused later, by a message that names the step.
    return min(_points(request), MAX_POINTS) * plans * curves


def _points(request: ForecastRequest) -> float:
    return len(request.at_hours or ()) or request.horizon_hours / request.step_hours
