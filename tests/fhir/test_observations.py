import pytest

from renalcast.forecasts.intake import read_request
from tests.builders import KIDNEY, at
from tests.fhir.resources import (
    CRRT,
    MIMIC,
    POTASSIUM,
    SNOMED,
    UCUM,
    URINE,
    WEIGHT,
    coded,
    observation,
    period,
    procedure,
    read,
    reasons,
    resource,
    series,
    warned,
)

GOOD = observation(-12, 2.0)


def understood(reading, signal):
    return read_request(reading.request, KIDNEY).history.series[signal]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"status": "entered-in-error"}, "entered-in-error"),
        ({"status": "cancelled"}, "cancelled"),
        ({"status": "registered"}, "registered"),
        ({"status": "retracted"}, "not one that FHIR"),
        ({"code": coded("2161-8")}, "urine"),
        ({"code": coded("5919-6")}, "another fluid"),
        ({"code": coded("33914-3")}, "eGFR"),
        ({"code": coded("14959-1")}, "ratio"),
        ({"code": coded("2157-6")}, "different test"),
        ({"code": {"coding": coded("2160-0")["coding"] + coded("2161-8")["coding"]}}, "urine"),
        ({"code": coded("2160-0", "https://lab.example", display="Creatinine")}, "code table"),
        ({"modifierExtension": [{"url": "https://lab.example/x"}]}, "modifierExtension"),
        ({"focus": [{"reference": "Patient/donor"}]}, "focus"),
        ({"valueQuantity": {"value": 15, "comparator": ">", "unit": "mg/dL"}}, "bound"),
        ({"valueQuantity": {"value": 177, "unit": "mg/dL"}}, "plausible"),
        ({"valueQuantity": {"value": 3}}, "no unit"),
        ({"valueQuantity": {"value": 3, "unit": "mg/dL", "system": UCUM, "code": "mg/g"}}, "unit"),
        ({"valueQuantity": {"value": True, "unit": "mg/dL"}}, "not a number"),
        ({"valueQuantity": None, "valueString": "hemolyzed"}, "not a number"),
        ({"valueQuantity": None, "valueString": "<0.2 mg/dL"}, "bound"),
        ({"valueQuantity": None, "valueString": "1,5 mg/dL"}, "not a number"),
        ({"valueQuantity": None, "valueString": "3.0"}, "no unit"),
        ({"dataAbsentReason": {"text": "clotted"}}, "dataAbsentReason"),
        ({"effectiveDateTime": None, "issued": at(-1)}, "specimen time"),
        ({"effectiveDateTime": None, "effectiveTiming": {"event": [at(-1)]}}, "specimen time"),
        ({"effectiveDateTime": "2026-02"}, "no day"),
        ({"effectiveDateTime": "2026-02-30T08:00:00Z"}, "specimen time"),
        ({"effectiveDateTime": at(1)}, "after as_of"),
    ],
)
def test_what_is_not_a_sound_blood_creatinine_is_left_out_with_its_reason(fields, cause):
    reading = read(GOOD, observation(-1, 9.0, id="odd", **fields))
    assert series(reading) == [(-12, 2.0)]
    assert list(reasons(reading)) == ["bundle.entry[1]"]
    assert reading.ignored[0]["reason"].startswith("Observation/odd: ")
    assert cause in reading.ignored[0]["reason"]


@pytest.mark.parametrize(
    ("fields", "mg_dl"),
    [
        ({"status": "corrected"}, 2),
        ({"valueQuantity": {"value": 176.84, "unit": "µmol/L"}}, 2),
        ({"valueQuantity": {"value": 0.17684, "system": UCUM, "code": "mmol/L", "unit": "x"}}, 2),
        ({"valueQuantity": {"value": 20, "system": SNOMED, "code": "1", "unit": "mg/L"}}, 2),
        ({"valueQuantity": None, "valueString": " 1.5 mg/dL"}, 1.5),
        ({"effectiveDateTime": None, "effectiveInstant": "2026-03-04T02:00:00.000-05:00"}, 2),
        ({"effectiveDateTime": None, "effectivePeriod": period(-1, -0.5)}, 2),
        ({"code": coded("50912", f"{MIMIC}mimic-d-labitems")}, 2),
    ],
)
def test_each_sound_spelling_is_read(fields, mg_dl):
    reading = read(observation(-1, 2, **fields))
    creatinine = understood(reading, "creatinine")
    assert (creatinine.hours[0], creatinine.values[0]) == pytest.approx((-1, mg_dl))
    assert not reading.ignored and not reading.warnings


@pytest.mark.parametrize(
    ("loinc", "value", "unit"),
    [
        ("3094-0", 28.01, "mg/dL"),
        ("14937-7", 10, "mmol/L"),
        ("22664-7", 10, "mmol/L"),
        ("3091-6", 60.05, "mg/dL"),
        ("3091-6", 0.6005, "g/L"),
    ],
)
def test_only_the_code_tells_urea_from_urea_nitrogen(loinc, value, unit):
    reading = read(GOOD, observation(-1, value, loinc, unit))
    assert understood(reading, "bun").values[0] == pytest.approx(28.01, abs=0.01)


@pytest.mark.parametrize("status", ["preliminary", "unknown", None])
def test_a_result_that_is_not_final_is_used_with_a_warning(status):
    reading = read(observation(-1, 2.0, status=status))
    assert series(reading) == [(-1, 2.0)]
    assert warned(reading) == {"preliminary-result"}


def test_a_newest_potassium_that_is_only_a_bound_is_still_flagged():
    bound = {"value": 7, "comparator": ">", "unit": "mmol/L"}
    earlier = observation(-9, 4.0, POTASSIUM, "mmol/L")
    reading = read(GOOD, earlier, observation(-1, None, POTASSIUM, valueQuantity=bound))
    assert warned(reading) == {"high-potassium", "latest-result-left-out"}
    later = observation(0, 4.0, POTASSIUM, "mmol/L")
    assert not warned(read(GOOD, later, observation(-1, None, POTASSIUM, valueQuantity=bound)))


@pytest.mark.parametrize("stated", ["2026-03-01", "2026-03-01T08:00:00"])
def test_a_day_only_result_stands_at_noon_with_a_warning(stated):
    reading = read(GOOD, observation(None, 1.0, effectiveDateTime=stated))
    assert series(reading) == [(-68, 1.0), (-12, 2.0)]
    assert warned(reading) == {"day-only-date"}


@pytest.mark.parametrize(
    ("day", "rival"),
    [("2026-03-01", "dialysis"), ("2026-03-03", "timed results"), ("2026-03-04", "as_of")],
)
def test_a_day_only_result_is_left_out_where_its_hour_matters(day, rival):
    reading = read(observation(None, 1.0, effectiveDateTime=day), GOOD, procedure(CRRT, -70, -60))
    assert series(reading) == [(-12, 2.0)]
    assert rival in reasons(reading)["bundle.entry[0]"]


def test_components_share_their_parents_time_and_status():
    parts = [
        {"code": coded("2160-0"), "valueQuantity": {"value": 3.0, "unit": "mg/dL"}},
        {"code": coded("33914-3"), "valueQuantity": {"value": 20, "unit": "mg/dL"}},
    ]
    withdrawn = observation(-2, None, "51990-0", component=parts[:1], status="entered-in-error")
    reading = read(observation(-3, None, "51990-0", component=parts), withdrawn)
    assert series(reading) == [(-3, 3.0)]
    assert list(reasons(reading)) == [
        f"bundle.entry[{n}].resource.component[{1 - n}]" for n in (0, 1)
    ]


def test_a_member_takes_its_time_from_its_panel_or_report_and_counts_once():
    member = observation(None, 3.0, id="member", subject=None)
    members = [{"reference": "Observation/member"}, {"reference": "Observation/panel"}]
    panel = observation(None, None, "24323-8", id="panel", hasMember=members)
    report = resource("DiagnosticReport", effectiveDateTime=at(-3), result=members)
    assert series(read(GOOD, member, panel, report)) == [(-12, 2.0), (-3, 3.0)]
    assert series(read(GOOD, member, panel, report | {"status": "entered-in-error"})) == [(-12, 2)]


def test_a_reports_contained_results_are_read():
    inner = observation(None, 3.0, id="x", subject=None)
    report = resource(
        "DiagnosticReport",
        effectiveDateTime=at(-3),
        contained=[inner],
        result=[{"reference": "#x"}],
    )
    assert series(read(report)) == [(-3, 3.0)]


def test_two_tubes_at_one_time_both_count_but_a_flowsheet_copy_does_not():
    copy = observation(-12, 2.0, code=coded("220615", f"{MIMIC}mimic-chartevents-d-items"))
    reading = read(GOOD, observation(-12, 2.0), copy)
    assert len(understood(reading, "creatinine")) == 2
    assert "repeats" in reasons(reading)["bundle.entry[2]"]


@pytest.mark.parametrize(
    ("entry", "span", "ml_per_hour"),
    [
        (observation(None, 0.2, URINE, "L", effectivePeriod=period(-6, -2)), (-6, -2), 50),
        (observation(-2, 30, "9188-4", "mL"), (-3, -2), 30),
        (observation(-2, 480, "9192-6", "mL"), (-26, -2), 20),
        (observation(-2, 480, URINE, "mL/(24.h)"), (-26, -2), 20),
        (observation(-2, 0.5, URINE, "mL/kg/h"), (-3, -2), 40),
    ],
)
def test_urine_covers_the_span_that_its_period_code_or_unit_gives(entry, span, ml_per_hour):
    urine = understood(read(GOOD, entry, observation(-9, 80, WEIGHT, "kg")), "urine_output")
    assert (urine.starts_h[0], urine.hours[0]) == span
    assert urine.values[0] == pytest.approx(ml_per_hour)


def test_irrigant_is_subtracted_or_else_the_entry_is_left_out():
    def output(hour, value, item):
        return observation(hour, value, unit="ml", code=coded(item, f"{MIMIC}mimic-d-items"))

    entries = [output(-2, 1040, "227489"), output(-2, 1000, "227488"), output(-1, 900, "227489")]
    reading = read(GOOD, *entries)
    assert series(reading, "urine_output") == [(-2, 40)]
    assert len(reading.ignored) == 2


def test_the_weight_is_the_latest_believable_one_before_as_of():
    weights = [(-90, 70, "kg"), (-50, 176, "[lb_av]"), (-9, 8, "kg"), (5, 99, "kg")]
    reading = read(GOOD, *(observation(hour, kg, WEIGHT, unit) for hour, kg, unit in weights))
    assert reading.request.patient.weight_kg == pytest.approx(79.83, abs=0.01)
    assert len(reading.ignored) == 3
