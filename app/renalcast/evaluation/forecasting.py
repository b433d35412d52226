"""Forecasts for a table of targets, made by the code that serves."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.history import Floats
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.counterfactuals import PLANS
from renalcast.cohorts.requests import request_at, treatment_given
from renalcast.cohorts.stay import Stay
from renalcast.errors import InvalidRequest
from renalcast.evaluation.quantiles import LEVELS, QUANTILES, mean_and_quantiles
from renalcast.evaluation.targets import AS_GIVEN, FORECAST
from renalcast.forecasts.answer import Answer
from renalcast.forecasts.request import ForecastRequest
from renalcast.forecasts.service import forecast_many

BATCH = 32


@dataclass(frozen=True, slots=True)
class Forecasts:
    """`scored` is the targets with `mean`, the `QUANTILES` and `support`, less any refused."""

    scored: pl.DataFrame
    refused: Counter[str]


@dataclass(frozen=True, slots=True)
class _Question:
    """One request, and where in its answer each of its rows of the table lies."""

    request: ForecastRequest
    rows: list[int]
    places: list[tuple[int, str, int]]


def forecast_targets(
    checkpoint: Checkpoint,
    cohort: Cohort,
    targets: pl.DataFrame,
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> Forecasts:
    """`on_progress` is told how many forecasts are done, and how many there are."""
    vocabulary = checkpoint.recipe.vocabulary
    moments = (
        targets.with_row_index("row")
        .group_by(FORECAST, maintain_order=True)
        .agg("row", "plan", "signal", "horizon_h")
    )
    found = np.full((len(targets), 1 + len(QUANTILES)), np.nan)
    support: list[str | None] = [None] * len(targets)
    refused = Counter[str]()
    for first in range(0, len(moments), BATCH):
        questions = []
        for moment in moments.slice(first, BATCH).iter_rows(named=True):
            try:
                questions.append(_question(cohort.stay(moment["stay"]), moment, vocabulary))
            except InvalidRequest as error:
                refused[error.problem] += 1
        requests = [question.request for question in questions]
        answers = forecast_many(checkpoint, requests, assessed=False)
        for question, answer in zip(questions, answers, strict=True):
            if isinstance(answer, InvalidRequest):
                refused[answer.problem] += 1
            elif isinstance(answer, Exception):
                raise answer
            else:
                found[question.rows] = _picked(answer, question.places)
                for row, (plan, _, _) in zip(question.rows, question.places, strict=True):
                    support[row] = answer["plans"][plan]["support"]["level"]
        on_progress(min(first + BATCH, len(moments)), len(moments))
    scored = targets.hstack(pl.DataFrame(found, ["mean", *QUANTILES], orient="row"))
    scored = scored.with_columns(support=pl.Series(support, dtype=pl.String))
    return Forecasts(scored.filter(pl.col("mean").is_not_nan()), refused)


def plan_body(
    name: str, stay: Stay, hour: float, horizon_h: float, vocabulary: Vocabulary
) -> dict[str, Any]:
    """The treatment that was given, or one of a simulated cohort's plans, as a request says it."""
    if name == AS_GIVEN:
        return treatment_given(stay, hour, horizon_h, vocabulary)
    treatments = [
        {"kind": run.kind, "duration_hours": min(run.end_h, horizon_h)} for run in PLANS[name]
    ]
    return {"name": name, "treatments": treatments}


def _question(stay: Stay, moment: Mapping[str, Any], vocabulary: Vocabulary) -> _Question:
    hour, hours = moment["origin_h"], sorted(set(moment["horizon_h"]))
    plans = list(dict.fromkeys(moment["plan"]))
    request = request_at(
        stay,
        hour,
        vocabulary,
        plans=[plan_body(name, stay, hour, hours[-1], vocabulary) for name in plans],
        at_hours=hours,
        levels=LEVELS,
        signals=list(dict.fromkeys(moment["signal"])),
    )
    columns = np.searchsorted(hours, moment["horizon_h"]).tolist()
    places = zip(map(plans.index, moment["plan"]), moment["signal"], columns, strict=True)
    return _Question(request, moment["row"], list(places))


def _picked(answer: Answer, places: list[tuple[int, str, int]]) -> list[Floats]:
    tables = [
        {name: mean_and_quantiles(trajectory) for name, trajectory in plan["signals"].items()}
        for plan in answer["plans"]
    ]
    return [tables[plan][signal][column] for plan, signal, column in places]
