from renalcast.fhir.example import EXAMPLE_BUNDLE_REQUEST
from tests.builders import CONTINUE, RISE, STOP, at, on_crrt, result, urine
from tests.fhir.resources import (
    CRRT,
    POTASSIUM,
    URINE,
    WEIGHT,
    bundle,
    creatinines,
    observation,
    patient,
    period,
    procedure,
)

ROUTE = "/v1/fhir/forecasts"


def test_a_bundle_gives_exactly_what_the_same_facts_give_natively(client):
    options = {"as_of": at(0), "plans": [STOP, CONTINUE], "signals": ["creatinine", "potassium"]}
    native = on_crrt([result(-2, 4.8, "potassium"), *urine(10, -6)], **options)
    chart = [
        patient(),
        observation(-9, 80, WEIGHT, "kg"),
        *creatinines([*RISE, 3.6, 2.7, 2.1, 1.8, 1.6, 1.5]),
        observation(-2, 4.8, POTASSIUM, "mmol/L"),
        *(
            observation(None, 10, URINE, "mL", effectivePeriod=period(h, h + 1))
            for h in range(-6, 0)
        ),
        procedure(CRRT, -72),
    ]
    expected = client.post("/v1/forecasts", json=native).json()
    answer = client.post(ROUTE, json={"bundle": bundle(*reversed(chart)), **options}).json()
    assert answer == expected | {"id": answer["id"]}


def test_everything_left_out_points_into_the_bundle_and_the_record_holds_only_facts(client):
    chart = [
        patient(name=[{"family": "Marker"}]),
        observation(-1, 77.7, "2161-8"),
        observation(-1, 40, POTASSIUM, "mmol/L", id="haemolysed"),
        *creatinines(note=[{"text": "Marker"}]),
    ]
    body = {"bundle": bundle(*chart), "as_of": at(0), "no_dialysis": True}
    answer = client.post(ROUTE, json=body).json()
    assert [each["path"] for each in answer["ignored"]] == ["bundle.entry[1]", "bundle.entry[2]"]
    assert answer["ignored"][1]["reason"].startswith("Observation/haemolysed: outside")

    record = client.get(f"/v1/forecasts/{answer['id']}")
    assert record.json()["response"] == answer
    assert not any(text in record.text for text in ("Marker", "1961-07-14", '"value":77.7'))
    assert (
        client.post("/v1/forecasts", json=record.json()["request"]).json()["plans"]
        == answer["plans"]
    )


def test_the_explorers_example_runs_and_typos_are_refused(client):
    assert client.post(ROUTE, json=EXAMPLE_BUNDLE_REQUEST).status_code == 200
    for body, field in [
        (EXAMPLE_BUNDLE_REQUEST | {"plan": []}, "plan"),
        (EXAMPLE_BUNDLE_REQUEST | {"no_dialysis": "no"}, "no_dialysis"),
        (EXAMPLE_BUNDLE_REQUEST["bundle"], "bundle"),
        ([], "body"),
    ]:
        response = client.post(ROUTE, json=body)
        assert (response.status_code, response.json()["field"]) == (422, field)
