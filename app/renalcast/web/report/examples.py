"""The report's example patients: a forecast under what was given, and under what was not."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.requests import request_at, treatment_given
from renalcast.evaluation.measures import error
from renalcast.evaluation.selection import Subject
from renalcast.evaluation.targets import FORECAST
from renalcast.forecasts.service import forecast
from renalcast.web.plot import picture_svg

_WORST = "The forecast with the largest error"
_TREATED = "A patient who was then treated, drawn by lot"
_UNTREATED = "An untreated patient, drawn by lot from the sicker ones"


@dataclass(frozen=True, slots=True)
class Example:
    title: str
    svg: str


def examples(subject: Subject, scored: pl.DataFrame, horizon_h: float, seed: int) -> list[Example]:
    """None is picked for its accuracy, but for the worst of all."""
    vocabulary = subject.checkpoint.recipe.vocabulary
    main = scored.filter(signal=vocabulary.main_signal)
    worst = main.top_k(1, by=error()).select(FORECAST).row(0)
    forecasts = main.unique(FORECAST, keep="first", maintain_order=True)
    by_lot = forecasts.sample(fraction=1, shuffle=True, seed=seed)
    sicker_first = by_lot.sort("ill", descending=True, maintain_order=True)
    chosen, shown = {}, {worst[0]}
    for stay_id, hour in sicker_first.select(FORECAST).iter_rows():
        runs = subject.cohort.stay(stay_id).history.treatments
        is_treated = any(run.end_h > hour and run.start_h < hour + horizon_h / 2 for run in runs)
        title = _TREATED if is_treated else None if runs else _UNTREATED
        if title and title not in chosen and stay_id not in shown:
            chosen[title] = stay_id, hour
            shown.add(stay_id)
    return [
        Example(title, _picture(subject, stay_id, hour, horizon_h))
        for title, (stay_id, hour) in [*sorted(chosen.items()), (_WORST, worst)]
    ]


def _picture(subject: Subject, stay_id: str, hour: float, horizon_h: float) -> str:
    stay, vocabulary = subject.cohort.stay(stay_id), subject.checkpoint.recipe.vocabulary
    given = treatment_given(stay, hour, horizon_h, vocabulary)
    request = request_at(
        stay,
        hour,
        vocabulary,
        plans=[given, _other_plan(given, vocabulary)],
        hindsight_h=horizon_h,
        horizon_hours=horizon_h,
    )
    answer = forecast(subject.checkpoint, request)
    return picture_svg(request, answer, vocabulary)


def _other_plan(given: dict[str, Any], vocabulary: Vocabulary) -> dict[str, Any]:
    if given["treatments"]:
        return {"name": "had nothing been given", "treatments": []}
    kinds = vocabulary.treatments
    kind = next((name for name in kinds if kinds[name].continuous), next(iter(kinds)))
    return {"name": f"had {kinds[kind].label} been started", "treatments": [{"kind": kind}]}
