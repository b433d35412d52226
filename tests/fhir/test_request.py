import copy
import random
from contextlib import suppress

import pytest

from renalcast.errors import InvalidRequest
from renalcast.fhir.request import last_result_time, parse_bundle_request, read_bundle
from renalcast.forecasts.intake import read_request
from tests.builders import KIDNEY, at
from tests.fhir.resources import (
    CRRT,
    IHD,
    URINE,
    WEIGHT,
    bundle,
    coded,
    creatinines,
    esrd,
    hour_of,
    observation,
    patient,
    period,
    procedure,
    read,
    reasons,
    resource,
    series,
)

LABS = creatinines()


def outcome(severity, code="processing"):
    return {"resourceType": "OperationOutcome", "issue": [{"severity": severity, "code": code}]}


@pytest.mark.parametrize(
    ("sent", "field"),
    [
        (bundle(*LABS, link=[{"relation": "next", "url": "https://a.example/2"}]), "bundle.link"),
        (bundle(*LABS, total=7), "bundle.total"),
        (bundle(*LABS, outcome("error")), "bundle.entry[6]"),
        (bundle(*LABS, outcome("warning", "incomplete")), "bundle.entry[6]"),
        (bundle(bundle(*LABS), {"response": {"status": "403 Forbidden"}}), "bundle.entry[1]"),
        (bundle(bundle(*LABS), bundle(total=1)), "bundle.entry[1].resource.total"),
        (bundle(entry={}), "bundle.entry"),
        (LABS[0], "bundle"),
        ([], "bundle"),
    ],
)
def test_a_failed_or_half_read_query_is_refused_even_with_no_dialysis(sent, field):
    with pytest.raises(InvalidRequest) as refusal:
        read(bundle=sent)
    assert refusal.value.field == field


def test_a_batch_of_searches_reads_like_one_bundle():
    searches = [bundle(*LABS, outcome("information"), total=6), bundle(observation(9, 1.0))]
    reading = read(*searches)
    assert len(series(reading)) == 6
    assert list(reasons(reading)) == ["bundle.entry[1].resource.entry[0]"]


def test_a_malformed_resource_with_a_known_code_is_not_dropped_in_silence():
    mistyped = [
        LABS[0] | {"resourceType": "OBSERVATION"},
        procedure(IHD, -9, -5) | {"resourceType": 1},
    ]
    reading = read(*mistyped, patient(birthDate="14/07/1961"), LABS[-1])
    assert reasons(reading).keys() == {f"bundle.entry[{n}]" for n in range(3)}
    assert hour_of(reading.request.history.treatments_known_since) == -5


def test_odd_unrelated_entries_are_skipped():
    odd = [{}, {"resource": 3}, {"resourceType": []}, resource("Basic"), resource("Observation")]
    reading = read(*LABS, *odd, observation(-1, "high", "8867-4", effectiveDateTime=[]))
    assert (len(series(reading)), reading.ignored, reading.warnings) == (6, [], [])


@pytest.mark.parametrize(
    ("resources", "cause"),
    [
        ([], "RENALCAST_FHIR_CODES"),
        ([observation(-1, 80, "2161-8")], "1 as it was measured in urine"),
        ([observation(-1, 2, status="cancelled")], "cancelled"),
        ([observation(9, 2)], "set as_of"),
        ([observation(-900, 2)], "set as_of"),
    ],
)
def test_with_no_creatinine_the_refusal_names_the_cause(resources, cause):
    with pytest.raises(InvalidRequest, match=f"no usable creatinine.*{cause}"):
        read(*resources)


def test_the_last_result_can_stand_for_now():
    body = parse_bundle_request({"bundle": bundle(*LABS, observation(9000, 2.0))})
    assert hour_of(last_result_time(body, KIDNEY)) == 9000


def test_paths_in_the_answer_are_traced_back_to_the_bundle():
    reading, native = read(patient(), *LABS), "history.measurements[2]"
    warning = {"code": "suspect-result", "message": f"One ({native}) was set aside."}
    answer = reading.amend({"ignored": [{"path": native, "reason": "odd"}], "warnings": [warning]})
    assert answer["ignored"][0]["path"] == "bundle.entry[3]"
    assert answer["warnings"][0]["message"] == "One (bundle.entry[3]) was set aside."


def places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def test_no_damage_to_a_chart_gives_a_crash_or_a_request_that_the_native_route_refuses():
    extras = {"identifier": [{"system": "s", "value": "1"}], "meta": {"lastUpdated": at(-1)}}
    part = {"code": coded("2160-0"), "valueString": "2 mg/dL"}
    visit = {"encounter": {"reference": "Encounter/v"}}
    chart = bundle(
        {"fullUrl": "urn:uuid:1", "resource": patient(deceasedDateTime="2027", **extras)},
        resource("Encounter", id="v", period=period(-99)),
        observation(-30, 2.0, id="x", **extras),
        observation(-30, 2.1, id="x", **extras),
        observation(-1, 3.0),
        observation(-5, None, "1", component=[part], hasMember=[{"reference": "Observation/x"}]),
        observation(None, 90, URINE, "mL", effectivePeriod=period(-4, -1)),
        observation(-9, 80, WEIGHT, "kg"),
        procedure(IHD, -20, -16, **visit),
        procedure(CRRT, -9, **extras),
        procedure(IHD, performedDateTime="2026-03-01", **visit),
        esrd(onsetDateTime="2020", clinicalStatus=coded("active")),
    )
    damage = [None, True, -1, 1e308, "", "\0" * 300, "2026", "0001-01-01T00:00:00+14:00", [], {}]
    damage += [[[]], [{}], {"coding": {}}, "9999-12-31", "9998-12-31T23:59:59-12:00", "#", at(-900)]
    chance, answered = random.Random(0), 0
    for _ in range(1500):
        damaged = copy.deepcopy(chart)
        for node, key in chance.sample(list(places(damaged["entry"])), 3):
            node[key] = copy.deepcopy(chance.choice(damage))
        reading = None
        with suppress(InvalidRequest):
            body = parse_bundle_request({"bundle": damaged, "as_of": at(0), "no_dialysis": True})
            reading = read_bundle(body, KIDNEY)
        if reading:
            answered += bool(read_request(reading.request, KIDNEY))
    assert answered > 1400
