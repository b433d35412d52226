"""What any nephrologist would expect of the shipped checkpoint."""

import numpy as np
import pytest

from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast
from renalcast.training.cases import run_cases
from tests.builders import (
    CONTINUE,
    RISE,
    SESSION,
    STOP,
    body,
    on_crrt,
    result,
    results,
    treatment,
    urine,
)


@pytest.fixture
def ask(checkpoint):
    return lambda request: forecast(checkpoint, parse_request(request))


def median(answer, plan=0, signal="creatinine"):
    return np.array(answer["plans"][plan]["signals"][signal]["median"])


def width(answer):
    band = answer["plans"][0]["signals"]["creatinine"]["bands"][-1]
    return np.subtract(band["upper"], band["lower"])


def codes(answer):
    return {warning["code"] for warning in answer["warnings"]}


def test_the_recipes_cases_pass_as_the_manifest_says(checkpoint):
    cases = run_cases(checkpoint)
    assert len(cases) >= 11
    assert [case.findings for case in cases if not case.passed] == []
    assert checkpoint.failed_cases == []


@pytest.mark.parametrize("per_day", [0.8, 1.4, 2.2])
@pytest.mark.parametrize("every", [6, 12, 24])
def test_a_steady_rise_goes_on(ask, per_day, every):
    values = [1.2 + per_day * hour / 24 for hour in range(0, 73, every)]
    curve = median(ask(body(results(values, every=every), plans=[STOP])))
    assert 0.4 * per_day < curve[24] - values[-1] < 1.3 * per_day
    assert curve[48] > curve[24]


def test_a_session_cuts_more_in_a_small_body_and_is_followed_by_a_climb(ask):
    falls = []
    for weight_kg in (50, 80, 130):
        curve = median(ask(body(plans=[SESSION], patient={"weight_kg": weight_kg})))
        falls.append(1 - curve[4] / curve[0])
        assert curve[24] > curve[4] + 0.5
    assert falls[0] > falls[1] > falls[2]
    assert 0.35 < falls[1] < 0.65


def test_a_stale_result_widens_the_band(ask):
    fresh, stale = (ask(body(results([1.4] * 4, last=last), plans=[STOP])) for last in (0, -72))
    assert (width(stale) > width(fresh)).all()


def test_urine_tells_a_recovering_kidney_from_a_working_machine(ask):
    passing, dry = (ask(on_crrt(urine(rate, first=-48))) for rate in (100, 0))
    assert median(dry)[48] > median(passing)[48] + 0.7
    clearances = [a["assessment"]["native_clearance"]["median"] for a in (passing, dry)]
    assert clearances[0] > 2 * clearances[1]


@pytest.mark.parametrize(
    ("kind", "intensity", "low", "high"),
    [("crrt", "effluent_ml_kg_h", 15, 40), ("ihd", "blood_flow_ml_min", 200, 400)],
)
def test_a_higher_dose_clears_more(ask, kind, intensity, low, high):
    run = {"kind": kind, "start_hours": 0, "duration_hours": 6}
    plans = [{"name": str(dose), "treatments": [{**run, intensity: dose}]} for dose in (low, high)]
    answer = ask(body(plans=plans))
    assert median(answer, 1)[6] < median(answer, 0)[6] - 0.3


@pytest.mark.parametrize(("left", "verdict"), [(0.75, "less than most"), (0.3, "more than most")])
def test_a_patients_own_response_is_learned_from_their_sessions(ask, left, verdict):
    starts, peak = (-144, -96, -48), 2.8 / (1 - left)
    pairs = [(result(start, peak), result(start + 4, peak * left)) for start in starts]
    measurements = [*(each for pair in pairs for each in pair), result(0, peak)]
    sessions = [treatment("ihd", start, start + 4) for start in starts]
    answer = ask(body(measurements, sessions, plans=[SESSION]))
    assert verdict in answer["assessment"]["own_response"][0]["summary"]
    assert median(answer)[4] / median(answer)[0] == pytest.approx(left, abs=0.08)


def test_dialysis_moves_each_solute_the_right_way(ask):
    labs = {"bun": [70, 85, 100], "potassium": [5.2, 5.6, 5.9], "bicarbonate": [19, 17, 16]}
    others = [each for name, values in labs.items() for each in results(values, name)]
    answer = ask(body([*results(RISE), *others], plans=[STOP, SESSION], signals=list(labs)))
    change = {name: answer["contrasts"][0]["signals"][name]["median"][4] for name in labs}
    assert -75 < change["bun"] < -40
    assert -2.2 < change["potassium"] < -0.7
    assert 2 < change["bicarbonate"] < 8


@pytest.mark.parametrize(
    ("values", "position", "stray"),
    [
        ([0.9] * 6, 3, 4.8),
        ([0.9] * 6, 5, 6.5),
        ([3.1] * 6, 4, 1.0),
        ([3.1] * 6, 5, 1.2),
        (RISE, 4, 1.1),
        (RISE, 5, 2.0),
    ],
)
def test_one_stray_result_is_named_and_does_not_swing_the_forecast(ask, values, position, stray):
    clean = ask(body(results(values), plans=[STOP]))
    flawed = ask(body(results([*values[:position], stray, *values[position + 1 :]]), plans=[STOP]))
    assert median(flawed)[24] == pytest.approx(median(clean)[24], rel=0.1)
    assert [each["path"] for each in flawed["ignored"]] == [f"history.measurements[{position}]"]
    assert "suspect-result" in codes(flawed)


def test_a_disbelieved_jump_gives_no_stage_and_is_in_both_answers(ask):
    assessment = ask(body(results([0.9] * 5 + [6.5]), plans=[STOP]))["assessment"]
    assert assessment["aki_stage"] is None
    assert "stage 3" in assessment["aki_reason"]
    assert all("6.5 mg/dL, was set aside" in each["answer"] for each in assessment["questions"])


@pytest.mark.parametrize("rise", [[1.4], [1.9], [1.7, 2.5], [2.4]])
def test_a_true_sudden_rise_is_not_explained_away(ask, rise):
    answer = ask(body(results([0.9] * 6 + rise), plans=[STOP, CONTINUE]))
    assert answer["ignored"] == []
    assert median(answer)[12] > 0.9 + 0.7 * (rise[-1] - 0.9)
