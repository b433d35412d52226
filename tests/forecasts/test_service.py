"""What holds of every answer."""

from unittest.mock import ANY

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from renalcast.errors import InvalidRequest
from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast, forecast_many
from tests.builders import (
    CONTINUE,
    SESSION,
    STOP,
    body,
    on_crrt,
    result,
    results,
    treatment,
    typical,
    urine,
)

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
ABOVE_3 = [{"signal": "creatinine", "above": 3.0, "unit": "mg/dL"}]
KINDS = st.sampled_from(["ihd", "sled", "crrt", "pd"])


@st.composite
def patients(draw):
    labs = st.tuples(st.floats(-160, 0), st.floats(0.1, 24))
    runs = st.tuples(KINDS, st.floats(-200, -12), st.floats(0.5, 11.5))
    measurements = [result(*each) for each in draw(st.lists(labs, min_size=1, max_size=8))]
    measurements += urine(draw(st.sampled_from([0, 30, 400])), first=draw(st.integers(-12, 0)))
    past = [
        treatment(kind, start, start + hours)
        for kind, start, hours in draw(st.lists(runs, max_size=4))
    ]
    return body(measurements, past, patient={"weight_kg": draw(st.floats(35, 200))})


def ask(checkpoint, request, **fields):
    return forecast(checkpoint, parse_request({**request, **fields}))


def curves(forecast_of_signal):
    """Lower ends from the widest band in, the median, then upper ends: rising by row."""
    bands = forecast_of_signal["bands"]
    lowers, uppers = [band["lower"] for band in reversed(bands)], [band["upper"] for band in bands]
    return np.array([*lowers, forecast_of_signal["median"], *uppers])


@quick
@given(request=patients(), kind=KINDS, start=st.floats(0, 60))
def test_dialysis_never_raises_creatinine_and_does_nothing_before_it_starts(
    checkpoint, request, kind, start
):
    later = {
        "name": "later",
        "treatments": [{"kind": kind, "start_hours": start, "duration_hours": 6}],
    }
    answer = ask(checkpoint, request, plans=[STOP, later], levels=[0.5, 0.99])
    contrast = curves(answer["contrasts"][0]["signals"]["creatinine"])
    assert (contrast <= 0).all()
    assert (contrast[:, np.array(answer["hours"]) <= start] == 0).all()
    assert contrast[0, -1] < 0 or curves(answer["plans"][0]["signals"]["creatinine"]).min() < 1


@quick
@given(request=patients())
def test_bands_are_ordered_and_chances_consistent(checkpoint, request):
    answer = ask(checkpoint, request, plans=[SESSION], thresholds=ABOVE_3, step_hours=1.5)
    creatinine = answer["plans"][0]["signals"]["creatinine"]
    assert (np.diff(curves(creatinine), axis=0) >= 0).all()
    assert curves(creatinine).min() > 0
    (exceedance,) = creatinine["exceedance"]
    assert (np.array(exceedance["by_then"]) >= exceedance["probability"]).all()
    assert (np.diff(exceedance["by_then"]) >= -1 / 512 - 1e-4).all()
    clearly_over = np.array(creatinine["median"]) > 3.05
    assert (np.array(exceedance["probability"])[clearly_over] > 0.45).all()


@quick
@given(request=patients())
def test_numbers_do_not_depend_on_what_else_is_asked(checkpoint, request):
    alone = ask(checkpoint, request, plans=[SESSION], at_hours=[30, 2.5], thresholds=ABOVE_3)
    among = ask(
        checkpoint,
        request,
        plans=[CONTINUE, SESSION],
        at_hours=[168, 7.25, 30, 2.5],
        signals=["potassium", "creatinine"],
        thresholds=ABOVE_3,
    )
    one, other = (answer["plans"][-1]["signals"]["creatinine"] for answer in (alone, among))
    assert curves(one) == pytest.approx(curves(other)[:, 2:], abs=1e-3)
    assert one["exceedance"][0]["by_then"] == other["exceedance"][0]["by_then"][2:]


@settings(quick, max_examples=5)
@given(requests=st.lists(patients(), min_size=2, max_size=6))
def test_a_batch_gives_the_numbers_of_single_requests(checkpoint, requests):
    parsed = [parse_request(request) for request in [*requests, typical()]]
    for request, together in zip(parsed, forecast_many(checkpoint, parsed), strict=True):
        alone = forecast(checkpoint, request)
        one, other = (curves(a["plans"][1]["signals"]["creatinine"]) for a in (alone, together))
        assert one == pytest.approx(other, abs=1e-3)
        assert alone["ignored"] == together["ignored"]


def test_a_group_gives_exactly_the_single_answers_and_a_bad_request_fails_alone(checkpoint):
    requests = [parse_request(each) for each in (on_crrt(), body([result(-900, 1.0)]), typical())]
    first, refusal, last = forecast_many(checkpoint, requests)
    assert isinstance(refusal, InvalidRequest)
    for request, together in ((requests[0], first), (requests[2], last)):
        assert forecast(checkpoint, request) == {**together, "id": ANY}


def test_a_crossing_between_whole_hours_is_counted(checkpoint):
    brief = {
        "name": "brief",
        "treatments": [{"kind": "ihd", "start_hours": 0, "duration_hours": 3.5}],
    }
    trough = ask(checkpoint, body(), plans=[brief], at_hours=[3.5])
    level = trough["plans"][0]["signals"]["creatinine"]["median"][0]
    below = [{"signal": "creatinine", "below": level, "unit": "mg/dL"}]
    answer = ask(checkpoint, body(), plans=[brief], at_hours=[3.5, 4], thresholds=below)
    (exceedance,) = answer["plans"][0]["signals"]["creatinine"]["exceedance"]
    assert exceedance["by_then"][1] >= exceedance["probability"][0] > exceedance["probability"][1]


def test_micromoles_give_the_same_forecast(checkpoint):
    values = [1.5, 2.2, 2.9]
    mass = ask(checkpoint, body(results(values)))
    molar = ask(checkpoint, body(results([value * 88.42 for value in values], unit="umol/L")))
    one, other = (curves(answer["plans"][0]["signals"]["creatinine"]) for answer in (mass, molar))
    assert other / 88.42 == pytest.approx(one, abs=1e-3)


def test_dense_results_are_thinned_and_the_answer_says_so(checkpoint):
    dense = [result(-n / 20, 2 + 0.05 * np.sin(n)) for n in range(3000)]
    answer = ask(checkpoint, body(dense))
    assert answer["plans"][0]["signals"]["creatinine"]["median"][12] == pytest.approx(2, abs=0.1)
    assert any("Dense creatinine" in line for line in answer["data_used"]["assumed"])


def test_a_signal_without_results_has_an_unknown_danger(checkpoint):
    answer = ask(checkpoint, on_crrt(results([5.5, 5.9], "potassium")))
    chances = {each["signal"]: each["probability"] for each in answer["plans"][0]["dangers"]}
    assert chances["bun"] is None
    assert chances["potassium"] > 0.3


def test_results_that_contradict_each_other_are_not_all_set_aside(checkpoint):
    answer = ask(checkpoint, body([result(0, 0.3), result(0, 22.0)]))
    assert answer["data_used"]["results"]["creatinine"] >= 1


def test_of_two_tubes_drawn_together_only_the_stray_one_is_set_aside(checkpoint):
    steady = [result(hour, 0.9) for hour in range(-60, 1, 12)]
    answer = forecast(checkpoint, parse_request(body([*steady, result(-12, 3.0)])))
    assert [each["path"] for each in answer["ignored"]] == ["history.measurements[6]"]
