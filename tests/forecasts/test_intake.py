import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from renalcast.clinical.history import Treatment
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.errors import InvalidRequest
from tests.builders import (
    CONTINUE,
    RISE,
    STOP,
    at,
    body,
    case_of,
    on_crrt,
    result,
    results,
    treatment,
    urine,
)

DOSES = Vocabulary(
    main_signal="severity",
    signals={"severity": {"unit": "1", "plausible": (-50, 50)}},
    treatments={"dose": {"label": "dose", "acts_for_hours": 2}},
    window_hours=24,
    max_result_age_hours=24,
    needs_admission_time=True,
)
OVER_6 = {"signal": "creatinine", "above": 6, "unit": "mg/dL"}


def planning(*treatments, **plan):
    return body(plans=[{"name": "plan", "treatments": list(treatments), **plan}])


def contents(case):
    series = case.history.series.items()
    lists = {name: (each.hours.tolist(), each.values.tolist()) for name, each in series}
    return lists, case.history.treatments, case.plans, case.display, case.data_used


@pytest.mark.parametrize(
    ("request_body", "field"),
    [
        (body([result(0, 212)]), "history.measurements[0].value"),
        (body([result(0, 2.4, unit="umol/L")]), "history.measurements[0].value"),
        (body([result(0, 2.4) | {"unit": None}]), "history.measurements[0].unit"),
        (body([result(0, 2.4, start=at(1))]), "history.measurements[0].start"),
        (body([result(-169, 1), result(1, 1)]), "history.measurements"),
        (body([result(-9, 1)], known_since=-8), "history.treatments_known_since"),
        (body(treatments=[treatment("hd", -9, -5)]), "history.treatments[0].kind"),
        (body(treatments=[treatment("ihd", -5, -9)]), "history.treatments[0].end"),
        (body(treatments=[treatment("ihd", -13)]), "history.treatments[0].end"),
        (body(patient={"age_years": 17}), "patient.age_years"),
        (body(plans=[STOP, STOP]), "plans[1].name"),
        (
            planning({"kind": "ihd", "duration_hours": None}),
            "plans[0].treatments[0].duration_hours",
        ),
        (planning({"kind": "ihd", "amount": 2}), "plans[0].treatments[0].amount"),
        (
            planning({"kind": "ihd", "repeat_every_hours": 2}),
            "plans[0].treatments[0].repeat_every_hours",
        ),
        (
            planning({"kind": "ihd", "duration_hours": 1e-9, "repeat_every_hours": 1e-9}),
            "plans[0].treatments",
        ),
        (
            planning(rules=[{"every_hours": 1e-300, "if": OVER_6, "then": "stop"}]),
            "plans[0].rules[0].every_hours",
        ),
        (planning({"kind": "ihd"}, usual_care=True), "plans[0].usual_care"),
        (body(step_hours=5e-324), "step_hours"),
        (body(signals=["sodium"]), "signals[0]"),
        (
            body(thresholds=[{"signal": "urine_output", "below": 400, "unit": "mL"}]),
            "thresholds[0].unit",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_field(request_body, field):
    with pytest.raises(InvalidRequest) as refusal:
        case_of(request_body)
    assert refusal.value.field == field


@pytest.mark.parametrize(
    "entry",
    [
        result(1, 999),
        result(0, 5.0),
        result(0, 140, "sodium", "mmol/L"),
        result(0, 40, "potassium"),
        result(0, 4, "potassium", "mg"),
        result(0, 300, "urine_output", "mL"),
        result(0, 0.5, "urine_output", "mL/kg/h"),
    ],
)
def test_what_is_left_out_is_listed_and_changes_nothing(entry):
    case = case_of(body([*results(RISE), entry], patient={}))
    assert [each["path"] for each in case.ignored] == ["history.measurements[6]"]
    assert contents(case) == contents(case_of(body(patient={})))


def test_an_implausible_weight_or_intensity_is_taken_as_unknown():
    run = treatment("crrt", -9, effluent_ml_kg_h=2000)
    case = case_of(body(treatments=[run], patient={"weight_kg": 8200}))
    paths = [each["path"] for each in case.ignored]
    assert paths == ["patient.weight_kg", "history.treatments[0].effluent_ml_kg_h"]
    assert case.history.treatments == (Treatment("crrt", -9, 0),)
    assert "Weight is unknown, and modelled as 80 kg." in case.data_used["assumed"]


@pytest.mark.parametrize(("ids", "count"), [("ab", 2), ("aa", 1), ((None, "a"), 1), ("aba", 2)])
def test_repeats_count_once_unless_their_ids_differ(ids, count):
    case = case_of(body([result(0, 1.0, id=each) for each in ids]))
    assert case.data_used["results"] == {"creatinine": count}


MIXED = [*results(RISE), result(0, 440, unit="umol/L"), *urine(50, -4), *urine(50, -4, every=4)]
RUNS = [treatment("ihd", -30, -26, blood_flow_ml_min=250), treatment("crrt", -27)]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.permutations(MIXED * 2), st.permutations(RUNS * 2))
def test_order_and_repeats_change_nothing(measurements, treatments):
    assert contents(case_of(body(measurements, treatments))) == contents(case_of(body(MIXED, RUNS)))


def test_nothing_after_as_of_informs_the_case():
    later = [treatment("crrt", -9, 30), treatment("ihd", 40, 44, blood_flow_ml_min=200)]
    case = case_of(body([*results(RISE), result(5, 90, unit="umol/L")], later))
    assert contents(case) == contents(case_of(body(treatments=[treatment("crrt", -9)])))


def test_signals_come_back_in_the_unit_of_the_latest_result():
    measurements = [result(0, 176.84, unit="µmol/L"), result(-9, 1.5), *urine(50, -2)]
    case = case_of(body(measurements, thresholds=[OVER_6], signals=["urine_output"]))
    assert case.history.series["creatinine"].values == pytest.approx([1.5, 2.0])
    assert case.paths["creatinine"][1] == "history.measurements[0]"
    assert [case.display[name].name for name in case.signals] == ["mL/h", "µmol/L"]
    assert (case.thresholds[0].level, case.thresholds[0].stated) == (6, 530.52)


def test_plans_are_written_out_and_inherit_intensity():
    every_other_day = {"kind": "ihd", "start_hours": 22, "repeat_every_hours": 48}
    case = case_of(body(treatments=RUNS, plans=[{"treatments": [every_other_day]}, CONTINUE]))
    assert case.plans[0].treatments == (
        Treatment("ihd", 22, 26, 250),
        Treatment("ihd", 70, 72, 250),
    )
    assert case.schedules[1] == [
        {"kind": "crrt", "start_hours": 0, "duration_hours": 72, "effluent_ml_kg_h": 25}
    ]


def test_a_rule_keeps_its_defaults_and_an_open_end():
    rule = {"every_hours": 12, "if": OVER_6, "then": {"kind": "crrt"}}
    (read,) = case_of(planning(rules=[rule])).plans[0].rules
    assert (read.first_check_h, read.min_gap_h, read.then.end_h) == (12, 0, math.inf)


def test_default_plans_depend_on_what_is_running():
    assert case_of(on_crrt(plans=None)).plans == case_of(on_crrt()).plans
    offered = [plan.treatments for plan in case_of(body()).plans]
    assert offered == [(), (Treatment("ihd", 0, 4),), (Treatment("crrt", 0, 72),)]


@pytest.mark.parametrize(
    ("fields", "hours"),
    [
        ({"horizon_hours": 12, "step_hours": 5}, [0, 5, 10, 12]),
        ({"horizon_hours": 0.3, "step_hours": 0.1}, [0, 0.1, 0.2, 0.3]),
        ({"at_hours": [48, 0, 6.5]}, [48, 0, 6.5]),
    ],
)
def test_hours(fields, hours):
    assert case_of(body(**fields)).hours.tolist() == hours


def test_a_confirmed_fall_restarts_the_history_and_a_lone_result_does_not():
    confirmed = case_of(body(results([*RISE, 2.2, 2.9])))
    assert confirmed.history.treatments_known_since_h == -12
    assert confirmed.data_used["results"] == {"creatinine": 2}
    assert "not recorded" in confirmed.data_used["assumed"][0]
    assert case_of(body(results([*RISE, 2.2]))).history.treatments_known_since_h is None


def test_another_vocabulary_has_doses_and_no_kidney_rules():
    request = body(results([3, -1], "severity", unit="1"), [treatment("dose", 0, 0)])
    with pytest.raises(InvalidRequest, match=r"^patient\.admitted_at"):
        case_of(request, DOSES)
    request["patient"] = {"admitted_at": at(-12), "age_years": 5}
    request["plans"] = [{"treatments": [{"kind": "dose", "repeat_every_hours": 36}]}]
    case = case_of(request, DOSES)
    assert case.history.treatments == (Treatment("dose", 0, 0),)
    assert case.plans[0].treatments == tuple(Treatment("dose", h, h) for h in (0, 36, 72))
    assert (case.history.admitted_h, case.data_used["assumed"]) == (-12, [])
