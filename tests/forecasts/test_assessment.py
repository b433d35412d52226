from dataclasses import replace

import pytest

from renalcast.clinical.history import Treatment
from renalcast.forecasts.assessment import assess
from renalcast.forecasts.outlook import KidneyOutlook, reference_plans
from tests.builders import RISE, body, case_of, on_crrt, results, typical, urine


def dangers(probability):
    return [
        {"signal": "potassium", "unit": "mmol/L", "above": 6.0, "probability": probability},
        {"signal": "bun", "unit": "mg/dL", "above": 112.0, "probability": None},
    ]


OUTLOOK = KidneyOutlook(
    treated_plan="CRRT from now",
    rise_per_day=(1.0, 0.5, 1.5),
    untreated_48h=(4.4, 3.2, 5.5),
    treated_48h=(2.1, 1.7, 2.6),
    benefit_48h=(-2.3, -3.0, -1.4),
    dangers_untreated=dangers(0.3),
    dangers_treated=dangers(0.001),
    native_clearance_ml_min=(6.0, 1.0, 14.0),
)


def test_both_answers_lead_with_the_kidneys_and_say_what_was_not_assessed():
    stop, benefit = assess(case_of(on_crrt()), OUTLOOK)["questions"]
    assert "if I stop dialysis" in stop["question"]
    for answer in (stop["answer"], benefit["answer"]):
        assert answer.startswith("Native clearance is about 6.0 mL/min")
        assert "rise by about 1.0 mg/dL per day" in answer
        assert answer.endswith("Fluid, symptoms and drugs were not assessed.")
        assert "BUN" not in answer
    assert "potassium over 6 mmol/L, 30%" in stop["answer"]
    assert "lower by about 2.3 mg/dL (90% band 1.4 to 3.0)" in benefit["answer"]
    assert "under 1% against 30%" in benefit["answer"]


def test_an_undialysed_patient_in_micromoles_under_a_model_without_clearance():
    case = case_of(body(results([100, 210], unit="umol/L")))
    assessment = assess(case, replace(OUTLOOK, native_clearance_ml_min=None))
    assert "mg/dL" not in str(assessment)
    assert "stop" not in str(assessment)
    assert "native_clearance" not in assessment
    assert assessment["rise_per_day"]["median"] == 88.42
    assert (assessment["aki_stage"], assessment["baseline_creatinine"]["value"]) == (2, 100)


def test_suspected_dialysis_withholds_the_estimates():
    case = case_of(body(results([1.1, 0.8, 0.6, 0.5]) + urine(4, -40), patient={}))
    assessment = assess(case, OUTLOOK)
    assert assessment["aki_stage"] is None
    assert not {"native_clearance", "rise_per_day"} & set(assessment)
    assert all("cannot be judged" in each["answer"] for each in assessment["questions"])


def test_days_of_results_after_the_fall_allow_a_judgement_again():
    case = case_of(body(results([*RISE, 2.2, 2.9, 3.5, 4.1, 4.7, 5.2, 5.8])))
    assert case.unexplained_fall.confirmed
    assert "native_clearance" in assess(case, OUTLOOK)


@pytest.mark.parametrize(
    ("ratio", "words"),
    [
        ((0.7, 0.6, 0.8), "patient clears less than most"),
        ((1.2, 0.9, 1.5), "probably clears more than most"),
        ((1.0, 0.8, 1.2), "about as much as most"),
    ],
)
def test_own_response(ratio, words):
    assessment = assess(case_of(typical()), replace(OUTLOOK, own_response={"ihd": ratio}))
    assert words in assessment["own_response"][0]["summary"]


@pytest.mark.parametrize(
    ("request_body", "expected"),
    [
        (on_crrt(horizon_hours=6), Treatment("crrt", 0, 48)),
        (body(), Treatment("crrt", 0, 48)),
        (typical(), Treatment("ihd", 0, 4)),
    ],
)
def test_the_reference_dialysis_is_the_patients_own_kind(request_body, expected):
    untreated, treated = reference_plans(case_of(request_body))
    assert (untreated.treatments, treated.treatments) == ((), (expected,))
