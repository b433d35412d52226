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

_HAS_HISTORY = pl.col("trend") != pl.col("last_value")
_TREATED = pl.col("treatment").is_not_null()
_KINDS = {
    "A treated patient, drawn by lot": _TREATED & _HAS_HISTORY,
    "An ill patient who was not treated, drawn by lot": ~_TREATED & _HAS_HISTORY & pl.col("ill"),
    "Any patient, drawn by lot": pl.lit(True),
}
_WORST = "The forecast with the largest error"


@dataclass(frozen=True, slots=True)
class Example:
    title: str
    svg: str


def examples(subject: Subject, scored: pl.DataFrame, horizon_h: float, seed: int) -> list[Example]:
    """None is picked for its accuracy, but for the worst of all."""
    main = scored.filter(signal=subject.checkpoint.recipe.vocabulary.main_signal)
    forecasts = main.sort("horizon_h").group_by(FORECAST).last().sort(FORECAST)
    chosen = {}
    for title, is_of_kind in _KINDS.items():
        if len(chosen) < 2 and len(candidates := forecasts.filter(is_of_kind)):
            chosen[title] = candidates.sample(seed=seed).select(FORECAST).row(0)
    chosen[_WORST] = main.top_k(1, by=error()).select(FORECAST).row(0)
    titles = {moment: title for title, moment in chosen.items()}
    return [
        Example(title, _picture(subject, *moment, horizon_h)) for moment, title in titles.items()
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
    return picture_svg(request.model_copy(update={"patient": None}), answer, vocabulary)


def _other_plan(given: dict[str, Any], vocabulary: Vocabulary) -> dict[str, Any]:
    if given["treatments"]:
        return {"name": "had nothing been given", "treatments": []}
    kinds = vocabulary.treatments
    kind = next((name for name in kinds if kinds[name].continuous), next(iter(kinds)))
    return {"name": f"had {kinds[kind].label} been started", "treatments": [{"kind": kind}]}
