import numpy as np
import pytest

from renalcast.clinical.history import History, Patient, Series, Treatment
from renalcast.cohorts.requests import request_at
from renalcast.cohorts.stay import Stay
from renalcast.forecasts.service import forecast
from tests.builders import CONTINUE, SESSION, STOP, body, on_crrt, results, treatment, urine
from tests.policy.wards import USUAL_CARE, ask, taught, untrained, ward_model, ward_stays

QUIET = results([0.9, 1.0, 0.9, 0.9])
DIRE = [*results([8, 9.4, 10.8, 12]), *results([6.2, 7.0], "potassium")]
FAILING = [*results([2.9, 3.6, 4.3, 5.0]), *urine(8)]


def support(model, measurements, *treatments, past=(), **plan):
    request = body(measurements, past, plans=[{"treatments": list(treatments), **plan}])
    return ask(model, request)["plans"][0]["support"]


def test_an_untrained_model_has_seen_nothing():
    assert support(untrained(), QUIET)["level"] == "unseen"


def test_the_shipped_model_knows_quiet_patients(checkpoint):
    assert support(checkpoint, QUIET)["level"] == "usual"


@pytest.mark.parametrize("request_body", [body(plans=[STOP, SESSION, CONTINUE]), on_crrt()])
def test_the_shipped_model_says_how_little_dialysis_it_saw(checkpoint, request_body):
    for plan in ask(checkpoint, request_body)["plans"]:
        assert plan["support"]["level"] != "usual"
        assert f"only {checkpoint.experience.treated_stays} stays" in plan["support"]["reason"]


@pytest.mark.parametrize(
    ("measurements", "treatments"),
    [(QUIET, []), (FAILING, [{"kind": "crrt"}]), (FAILING, [{"kind": "ihd"}])],
)
def test_what_a_ward_often_does_is_usual(measurements, treatments):
    assert support(ward_model(), measurements, *treatments)["level"] == "usual"


def test_both_stopping_and_continuing_crrt_are_usual_on_a_ward():
    plans = ask(ward_model(), on_crrt(urine(40), horizon_hours=24))["plans"]
    assert [plan["support"]["level"] for plan in plans] == ["usual", "usual"]


def test_a_short_horizon_does_not_excuse_withholding():
    short, long = (ask(ward_model(), body(DIRE, plans=[STOP], horizon_hours=h)) for h in (2, 72))
    assert short["plans"][0]["support"] == long["plans"][0]["support"]


def test_withholding_where_doctors_always_treat_is_unseen():
    found = support(ward_model(5.0), DIRE)
    assert found["level"] == "unseen"
    assert "without dialysis with creatinine near 12.0 mg/dL" in found["reason"]


def test_the_same_wait_is_judged_by_the_wards_own_doctors():
    failed = [*results([4.4, 5.1, 5.8, 6.5]), *urine(8)]
    assert support(ward_model(0.2), failed)["level"] == "usual"
    assert support(ward_model(5.0), failed)["level"] != "usual"


@pytest.mark.parametrize(
    ("measurements", "planned", "words"),
    [
        (FAILING, {"kind": "pd"}, "No training stay had peritoneal dialysis"),
        (FAILING, {"kind": "crrt", "effluent_ml_kg_h": 80}, "effluent_ml_kg_h near 80"),
        (FAILING, {"kind": "ihd", "duration_hours": 11}, "for 11 h"),
        (FAILING, {"kind": "ihd", "repeat_every_hours": 6}, "again within 2 h"),
        (QUIET, {"kind": "ihd"}, "creatinine near 0.9"),
    ],
)
def test_a_treatment_unlike_any_given_is_named(measurements, planned, words):
    found = support(ward_model(), measurements, planned)
    assert found["level"] != "usual"
    assert words in found["reason"]


def test_a_rule_is_judged_by_what_it_comes_to():
    condition = {"signal": "creatinine", "above": 5, "unit": "mg/dL"}
    rules = [{"every_hours": 12, "if": condition, "then": {"kind": "pd"}}]
    assert support(ward_model(), QUIET, rules=rules)["level"] == "usual"
    assert support(ward_model(), FAILING, rules=rules)["level"] == "unseen"


def test_a_ward_that_never_dialysed_cannot_vouch_for_stopping():
    model = taught([stay for stay in ward_stays() if not stay.history.treatments][:40])
    assert support(model, QUIET, past=[treatment("crrt", -48)])["level"] == "unseen"


def test_usual_care_is_supported_where_the_ward_had_such_patients():
    plans = ask(ward_model(), body(FAILING, plans=[USUAL_CARE, STOP], horizon_hours=3))["plans"]
    assert plans[0]["support"]["level"] == "usual"


def test_a_dose_that_often_follows_a_scheduled_result_is_usual():
    generator, hours, stays = np.random.default_rng(0), np.arange(0.0, 49.0, 4.0), []
    for number in range(300):
        doses = tuple(Treatment("dose", h, h) for h in hours[generator.random(len(hours)) < 0.3])
        series = {"severity": Series(hours, generator.normal(0, 1, len(hours)))}
        stays.append(Stay(str(number), str(number), History(Patient(), series, doses, 0.0)))
    model = taught(stays, "schulam")
    stay = next(stay for stay in stays if stay.history.treatments[0].start_h > 8)
    plans = [{"treatments": [{"kind": "dose"}]}]
    answer = forecast(model, request_at(stay, 8, model.recipe.vocabulary, plans=plans))
    assert answer["plans"][0]["support"]["level"] == "usual"
