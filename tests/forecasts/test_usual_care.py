import numpy as np
import pytest

from renalcast.cohorts.requests import request_at
from renalcast.errors import InvalidRequest
from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast, forecast_many
from tests.builders import STOP, body, case_of, on_crrt, results, treatment, urine
from tests.policy.test_model import dosed_stays
from tests.policy.wards import USUAL_CARE, ask, taught, ward_model


def outlook(model, request):
    return ask(model, request)["plans"][0]["treatment"]


def test_it_begins_at_the_rate_that_the_policy_gives_this_chart():
    request = body([*results([6, 7, 8, 9]), *urine(5)], plans=[USUAL_CARE], at_hours=[1])
    policy = ward_model(5.0).policy
    chart = policy.process.chart(case_of(request).history, np.array([0.5]))
    chance = -np.expm1(-policy.rates(chart).start.sum())
    assert chance > 0.08
    assert outlook(ward_model(5.0), request)["by_then"][0] == pytest.approx(chance, abs=0.02)


def test_eager_doctors_start_sooner_and_nobody_dialyses_a_quiet_patient():
    request = body(plans=[USUAL_CARE], at_hours=[12])
    reluctant, eager = (outlook(ward_model(e), request)["by_then"][0] for e in (0.2, 5.0))
    assert eager > 2 * reluctant
    quiet = body([*results([0.9] * 4), *urine(90)], plans=[USUAL_CARE], at_hours=[24])
    assert outlook(ward_model(), quiet)["by_then"][0] < 0.05


def test_running_crrt_goes_on_longer_without_urine():
    def expected_h(ml_per_hour):
        request = on_crrt(urine(ml_per_hour), plans=[USUAL_CARE], at_hours=[1, 36])
        return outlook(ward_model(), request)["expected_hours"]

    assert expected_h(3)[0] == 1
    assert expected_h(3)[1] > expected_h(110)[1] + 4


def test_numbers_do_not_depend_on_the_horizon():
    short = outlook(ward_model(), body(plans=[USUAL_CARE], at_hours=[12, 17.5]))
    long = outlook(ward_model(), body(plans=[USUAL_CARE, STOP], at_hours=[12, 17.5, 30]))
    assert short["by_then"] == long["by_then"][:2]
    assert short["expected_hours"] == long["expected_hours"][:2]


def test_doses_follow_results():
    stays = dosed_stays(100)
    model = taught(stays, "schulam")
    request = request_at(stays[0], 6, model.recipe.vocabulary, plans=[USUAL_CARE], at_hours=[4])
    # Results at 0.5 an hour, about half of them dosed.
    assert 0.4 < forecast(model, request)["plans"][0]["treatment"]["by_then"][0] < 0.8


def test_a_model_that_saw_little_dialysis_refuses_that_request_alone(checkpoint):
    requests = [parse_request(body(plans=plans)) for plans in ([STOP], [STOP, USUAL_CARE])]
    answer, refusal = forecast_many(checkpoint, requests)
    assert answer["plans"][0]["name"] == "stop"
    assert isinstance(refusal, InvalidRequest)
    assert refusal.field == "plans[1].usual_care"


def test_a_running_kind_that_was_never_seen_is_refused():
    with pytest.raises(InvalidRequest, match="none of the kind"):
        ask(ward_model(), body(treatments=[treatment("pd", -24)], plans=[USUAL_CARE]))
