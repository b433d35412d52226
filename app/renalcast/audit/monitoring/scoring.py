"""Scoring an earlier forecast by the results and treatments in a later request."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import orjson

from renalcast.audit.monitoring.store import Answered, Score
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.history import Floats, History, Series
from renalcast.cohorts.requests import treatment_given
from renalcast.cohorts.stay import Stay
from renalcast.evaluation.quantiles import LEVELS, PERCENTS, mean_and_quantiles
from renalcast.forecasts.intake import Case, read_request
from renalcast.forecasts.intake.measurements import hours_after
from renalcast.forecasts.request import ForecastRequest, parse_request
from renalcast.forecasts.service import forecast

HORIZON_H = 72.0
EDITED = "the past differs from that of the earlier request"
UNTIMED = "treatment since the forecast has no times"
OTHER_SIGNAL = "the earlier forecast was of another signal"
# A result may reach the record this long after it was drawn. One that turns up later is an edit.
REPORTING_DELAY_H = 12.0
# Charted times of treatment are corrected by about this much, which changes little.
CHARTING_SLACK_H = 1.0
_MINUTE_H = 1 / 60


@dataclass(frozen=True)
class Sent:
    """A recorded request, as the checkpoint that answered it read it."""

    answered: Answered
    checkpoint: Checkpoint
    body: dict[str, Any]
    case: Case

    @classmethod
    def read(cls, answered: Answered, text: str, checkpoint: Checkpoint) -> "Sent":
        sent = orjson.loads(text)
        body = {
            "patient": sent["patient"],
            "history": sent["history"],
            "as_of": answered.as_of.isoformat(),
        }
        case = read_request(parse_request(body), checkpoint.recipe.vocabulary)
        return cls(answered, checkpoint, body, case)

    @property
    def signal(self) -> tuple[str, str]:
        vocabulary = self.case.vocabulary
        return vocabulary.main_signal, vocabulary.signals[vocabulary.main_signal].unit

    @property
    def results(self) -> Series:
        return self.case.history.series[self.signal[0]]


@dataclass(frozen=True, slots=True)
class Result:
    key: str
    time: datetime
    value: float

    def is_foreseen_by(self, earlier: Answered) -> bool:
        return _MINUTE_H <= hours_after(earlier.as_of, self.time) <= HORIZON_H


def new_results(later: Sent, since: datetime, scored: set[str]) -> list[Result]:
    """The main signal's results that have not been counted, one for each time."""
    found, results = {}, later.results.between(hours_after(later.answered.as_of, since), 0)
    for hour, value in zip(results.hours.tolist(), results.values.tolist(), strict=True):
        time = later.answered.as_of + timedelta(hours=hour)
        if (key := later.answered.result(later.signal[0], time)) not in scored:
            found[key] = Result(key, time, value)
    return list(found.values())


def reason_not_to_score(earlier: Sent, later: Sent) -> str | None:
    if earlier.signal != later.signal:
        return OTHER_SIGNAL
    hour = hours_after(later.answered.as_of, earlier.answered.as_of)
    known_since_h = later.case.stated_known_since_h
    if known_since_h is not None and known_since_h > hour:
        return UNTIMED
    return None if _same_past(earlier, later.case.history.as_of(hour + 1e-6)) else EDITED


def score(earlier: Sent, later: Sent, results: list[Result]) -> list[Score]:
    """Forecast again from what `earlier` knew, under the treatment that `later` says was given."""
    hour = hours_after(later.answered.as_of, earlier.answered.as_of)
    ahead_h = [hours_after(earlier.answered.as_of, result.time) for result in results]
    (signal, unit), history = earlier.signal, later.case.history
    plan = treatment_given(Stay("", "", history), hour, max(ahead_h), earlier.case.vocabulary)
    answer = forecast(earlier.checkpoint, _asked_again(earlier, plan, ahead_h))
    in_callers_unit = mean_and_quantiles(answer["plans"][0]["signals"][signal])[:, 1:]
    quantiles = in_callers_unit / earlier.case.display[signal].per_unit
    next_h = later.results.between(hour + _MINUTE_H / 2, 0).hours[0] - hour
    return [
        Score(
            result=result.key,
            patient=later.answered.patient,
            forecast_record=earlier.answered.number,
            result_record=later.answered.number,
            caller=later.answered.caller,
            model_sha256=earlier.checkpoint.sha256,
            signal=signal,
            unit=unit,
            time=result.time,
            history_h=-float(earlier.results.hours[0]),
            horizon_h=ahead,
            is_next=bool(ahead < next_h + _MINUTE_H),
            treated=any(run["start_hours"] < ahead for run in plan["treatments"]),
            observed=result.value,
            last_value=float(earlier.results.values[-1]),
            median=float(own[PERCENTS.index(50)]),
            rank=_rank(result.value, own),
        )
        for result, ahead, own in zip(results, ahead_h, quantiles, strict=True)
    ]


def _asked_again(earlier: Sent, plan: dict[str, Any], ahead_h: list[float]) -> ForecastRequest:
    return parse_request(earlier.body | {"plans": [plan], "at_hours": ahead_h, "levels": LEVELS})


def _rank(value: float, quantiles: Floats) -> float:
    """Beyond the widest band, a result takes the middle of that tail."""
    return float(np.interp(value, quantiles, PERCENTS, left=2.5, right=97.5)) / 100


def _same_past(earlier: Sent, retold: History) -> bool:
    """Whether a later request tells the same story up to the earlier `as_of`.

    It may have dropped the oldest results, and added some that were reported late.
    """
    told, main = earlier.case.history, retold.series.get(earlier.signal[0])
    if any(
        None not in pair and pair[0] != pair[1]
        for pair in (
            (told.patient.esrd, retold.patient.esrd),
            (told.patient.sex, retold.patient.sex),
        )
    ):
        return False
    if main is None:
        return True
    first_h = max(main.hours[0], -earlier.case.vocabulary.window_hours)
    shared = (name for name in told.series if name in retold.series)
    return _treatment_differs_h(told, retold, first_h) <= CHARTING_SLACK_H and all(
        _same_results(told.series[name], retold.series[name], first_h) for name in shared
    )


def _same_results(told: Series, retold: Series, first_h: float) -> bool:
    if told.starts_h is not None:
        # Spans are cut differently as more of the chart arrives, so they cannot be matched.
        return True
    both_from_h = max(first_h, told.hours[0], retold.hours[0]) - _MINUTE_H
    return _all_among(told.between(both_from_h, 0), retold) and _all_among(
        retold.between(both_from_h, -REPORTING_DELAY_H), told
    )


def _all_among(some: Series, others: Series) -> bool:
    """Values may differ by what rounding in another unit can do."""
    return all(
        np.isclose(others.between(hour - _MINUTE_H, hour + _MINUTE_H).values, value, 0.02).any()
        for hour, value in zip(some.hours.tolist(), some.values.tolist(), strict=True)
    )


def _treatment_differs_h(told: History, retold: History, first_h: float) -> float:
    """The hours from `first_h` on in which one says that a kind ran and the other does not."""
    minutes_h = np.arange(first_h, 0, _MINUTE_H)
    kinds = sorted({run.kind for run in (*told.treatments, *retold.treatments)})
    running = np.zeros((2, len(kinds), len(minutes_h)), bool)
    for side, history in enumerate((told, retold)):
        for run in history.treatments:
            first, last = minutes_h.searchsorted([run.start_h, run.end_h])
            running[side, kinds.index(run.kind), first:last] = True
    return float((running[0] != running[1]).sum() * _MINUTE_H)
