import pytest

from benchmarks.confounding import DOSE_EFFECT, additive_model, dose_effect
from renalcast.cohorts.requests import request_at
from renalcast.errors import InvalidRequest
from renalcast.forecasts.service import forecast
from tests.builders import STOP, body, on_crrt
from tests.policy.wards import ask, untrained, ward_model

TRUE_STRENGTH = 0.5


@pytest.fixture(scope="module")
def confounded():
    return additive_model(TRUE_STRENGTH, stays=100, seed=0)


def dose_contrast(confounded, **fields):
    model, cohort = confounded
    plans = [STOP, {"name": "dose", "treatments": [{"kind": "dose", "start_hours": 2}]}]
    request = request_at(
        cohort[0], 24, model.recipe.vocabulary, plans=plans, at_hours=[0, 3, 8], **fields
    )
    return forecast(model, request)["contrasts"][0]


def test_the_true_strength_removes_most_of_the_bias(confounded):
    model, cohort = confounded
    plain, corrected = dose_effect(model, cohort[0], [0, TRUE_STRENGTH])["mean"]
    assert plain - DOSE_EFFECT > 0.12
    assert abs(corrected - DOSE_EFFECT) < (plain - DOSE_EFFECT) / 2


def test_the_default_agrees_with_the_full_analysis_where_only_training_matters(confounded):
    quick = dose_contrast(confounded)["sensitivity"]
    full = dose_contrast(confounded, sensitivity={})["sensitivity"]
    assert (quick["scope"], full["scope"]) == ("training-data", "training-data-and-patient")
    assert quick["hour"] == full["hour"] == 3
    assert quick["mean"] == pytest.approx(full["mean"], abs=0.01)


def test_at_the_tipping_strength_the_band_touches_the_margin(confounded):
    found = dose_contrast(confounded, sensitivity={"margin": 1.0})["sensitivity"]
    assert 0 < found["tipping_strength"] < 1
    assert "would change this" in found["summary"]
    options = {"strengths": [found["tipping_strength"]]}
    tipped = dose_contrast(confounded, sensitivity=options)["sensitivity"]
    assert tipped["lower"][0] == pytest.approx(1.0, abs=0.005)


@pytest.mark.parametrize("fields", [{}, {"sensitivity": {}}, {"sensitivity": {"hour": 30}}])
def test_strength_zero_is_the_ordinary_answer(checkpoint, fields):
    contrast = ask(checkpoint, on_crrt(**fields))["contrasts"][0]
    found, curve = contrast["sensitivity"], contrast["signals"]["creatinine"]
    zero, hour = found["strengths"].index(0), int(found["hour"])
    assert found["mean"][zero] == pytest.approx(curve["mean"][hour], abs=1.01e-4)
    assert found["upper"][zero] == pytest.approx(curve["bands"][1]["upper"][hour], abs=1.01e-4)


def test_a_patient_whom_doctors_treated_against_the_chart_is_read_as_sicker(checkpoint):
    options = {"strengths": [-1, 0, 1], "hour": 48}
    found = ask(checkpoint, on_crrt(sensitivity=options))["contrasts"][0]["sensitivity"]
    assert found["mean"][0] > found["mean"][1] > found["mean"][2]


def test_the_shipped_model_says_that_its_effect_is_assumed(checkpoint):
    found = ask(checkpoint, on_crrt())["contrasts"][0]["sensitivity"]
    assert "assumed, not learned" in found["summary"]


@pytest.mark.parametrize("model", [untrained, ward_model])
def test_a_model_without_refits_claims_nothing(model):
    assert "sensitivity" not in ask(model(), on_crrt())["contrasts"][0]
    with pytest.raises(InvalidRequest, match="not refitted"):
        ask(model(), on_crrt(sensitivity={}))


@pytest.mark.parametrize(
    ("request_body", "field"),
    [
        (body(plans=[STOP], sensitivity={}), "sensitivity"),
        (on_crrt(sensitivity={"strengths": [3]}), "sensitivity.strengths"),
        (on_crrt(sensitivity={"hour": 100}), "sensitivity.hour"),
    ],
)
def test_what_cannot_be_analysed_is_refused(checkpoint, request_body, field):
    with pytest.raises(InvalidRequest) as refusal:
        ask(checkpoint, request_body)
    assert refusal.value.field == field
