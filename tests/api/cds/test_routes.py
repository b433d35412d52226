import json
import re
import uuid
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import sqlalchemy as sa

from renalcast.audit.card_feedback import card_feedback
from renalcast.audit.database import Database
from renalcast.audit.tables import records
from renalcast.fhir.example import EXAMPLE_HOOK_CALL
from tests.api.cds.ehr import MISSING, SERVICE, call
from tests.builders import at
from tests.fhir.resources import (
    CRRT,
    IHD,
    POTASSIUM,
    URINE,
    bundle,
    creatinines,
    observation,
    order,
    patient,
    period,
    procedure,
    resource,
)
from tests.servers import new_key

QUIET, RISING = creatinines([0.9, 1.0, 0.9]), creatinines()


def assert_nothing_is_empty(value):
    """The specification forbids null, "", [] and {}."""
    assert value not in (None, "", [], {})
    for inner in value.values() if type(value) is dict else value if type(value) is list else ():
        assert_nothing_is_empty(inner)


def cards(client, body):
    """Every card is checked against the rules of CDS Hooks 2.0."""
    response = client.post(SERVICE, json=body)
    assert response.status_code == 200, response.text
    for card in response.json()["cards"]:
        assert_nothing_is_empty(card)
        assert uuid.UUID(card["uuid"]) and len(card["summary"]) < 140
        assert card["indicator"] in ("info", "warning") and card["source"]["label"]
        assert all(
            set(reason) == {"system", "code", "display"} for reason in card["overrideReasons"]
        )
        assert all(link["type"] == "absolute" and link["label"] for link in card.get("links", ()))
        assert not re.search(r"\\_|\\\[|\b(ihd|crrt|bun)\b", card["summary"] + card["detail"])
        assert "suggestions" not in card and "esearch use" in card["detail"]
    return response.json()["cards"]


def stored(client, card):
    return client.get(f"/v1/forecasts/{card['uuid']}").json()


def undialysed(*labs, **more):
    return call(**{"labs": bundle(*labs), "dialysis": None} | more)


def test_discovery_keeps_to_the_specification(client):
    services = client.get("/cds-services").json()["services"]
    assert_nothing_is_empty(services)
    assert [each["hook"] for each in services] == ["patient-view", "order-select", "order-sign"]
    for service in services:
        assert service["id"] == "renalcast-dialysis" and service["description"]
        assert {"patient", "labs", "dialysis"} <= service["prefetch"].keys()
        for template in service["prefetch"].values():
            assert re.findall(r"{{(.*?)}}", template) == ["context.patientId"]
            assert parse_qs(urlsplit(template).query).keys() <= {"patient", "code", "_count"}


def test_a_card_gives_the_recorded_numbers_the_data_the_model_and_a_link(client):
    (card,) = cards(client, EXAMPLE_HOOK_CALL)
    answer = stored(client, card)["response"]
    for plan, title in zip(answer["plans"], ["stop dialysis", "continue dialysis"], strict=True):
        median = plan["signals"]["creatinine"]["median"]
        assert f"{median[48]:.1f} ({title})" in card["summary"]
        assert f"| {title} | {median[24]:.1f} (" in card["detail"]
    assert "7 creatinine" in card["detail"] and answer["model"]["version"] in card["detail"]
    link = parse_qs(urlsplit(card["links"][0]["url"]).fragment)
    bearer = {"Authorization": f"Bearer {link['token'][0]}"}
    assert client.get(f"/page/links/{card['uuid']}", headers=bearer).json()["response"] == answer


@pytest.mark.parametrize(
    ("other", "signals"),
    [
        (observation(-24, 4.5, POTASSIUM, "mmol/L"), ["creatinine", "potassium"]),
        (observation(-25, 4.5, POTASSIUM, "mmol/L"), ["creatinine"]),
        (
            observation(None, 90, URINE, "mL", effectivePeriod=period(-30, -24)),
            ["creatinine", "urine_output"],
        ),
    ],
)
def test_the_link_has_every_fresh_signal_and_the_card_is_no_different(client, other, signals):
    (card,) = cards(client, undialysed(*RISING, other))
    request, answer = stored(client, card).values()
    assert list(answer["plans"][0]["signals"]) == signals

    alone = client.post("/v1/forecasts", json=request | {"signals": None}).json()
    assert answer["warnings"] == alone["warnings"]
    median, median_alone = (
        each["plans"][0]["signals"]["creatinine"]["median"] for each in (answer, alone)
    )
    assert median == pytest.approx(median_alone, abs=0.001)


def test_a_result_from_before_untimed_dialysis_is_not_fresh(client):
    labs = bundle(*RISING, observation(-20, 4.5, POTASSIUM, "mmol/L"))
    (card,) = cards(client, call(labs=labs, dialysis=bundle(procedure(IHD, -18))))
    assert stored(client, card)["request"]["signals"] == ["creatinine"]


@pytest.mark.parametrize(
    "body",
    [
        undialysed(*QUIET),
        undialysed(*QUIET, dialysis=bundle(procedure(IHD, -9000, -8996))),
        undialysed(*creatinines([4.5, 4.5, 4.6])),
        undialysed(observation(-1, 0.9)),
        undialysed(*QUIET[:2], observation(0, None, valueString="hemolyzed")),
        undialysed(observation(-900, 5.0)),
        undialysed(labs=None),
        undialysed(*RISING, patient=patient(birthDate="2015-01-01")),
        undialysed(*RISING, patient=patient(deceasedBoolean=True)),
    ],
)
def test_there_is_no_card_where_there_is_nothing_to_say(client, body):
    assert cards(client, body) == []


@pytest.mark.parametrize(
    ("body", "summary"),
    [
        (undialysed(*RISING), "AKI stage 3"),
        (undialysed(*creatinines([0.9, 1.3])), "AKI stage 1"),
        (undialysed(observation(-1, 600, unit="umol/L")), "umol/L"),
        (undialysed(*QUIET, observation(-1, 6.5, POTASSIUM, "mmol/L")), "High potassium"),
        (undialysed(*QUIET[:2], observation(0, None, valueString=">15 mg/dL")), "was not usable"),
        (undialysed(observation(-5, 7.0), observation(0, 2.5)), "Unrecorded dialysis"),
        (call(dialysis=bundle(procedure("", -9, code={"text": "CVVH"}))), "was not counted"),
        (call(labs=None), "No creatinine forecast"),
        (call(dialysis=bundle(procedure(IHD, -1))), "(no dialysis)"),
    ],
)
def test_there_is_one_card_where_the_kidneys_are_not_quiet(client, body, summary):
    (card,) = cards(client, body)
    assert summary in card["summary"]


def test_a_jump_that_the_model_disbelieves_gets_a_card_that_does_not_reassure(client):
    (card,) = cards(client, undialysed(*creatinines([0.9, 1.0, 0.9, 0.9, 9.0], every=6)))
    assert "suspect-result" in {
        each["code"] for each in stored(client, card)["response"]["warnings"]
    }
    assert card["indicator"] == "warning" and card["summary"].endswith("Repeat the test")
    assert cards(client, undialysed(*creatinines([0.9, 1.0, 9.0, 0.9, 1.0], every=6))) == []


@pytest.mark.parametrize("tubes", [(3.5, 4.5), (4.5, 3.5)])
def test_of_two_tubes_drawn_at_once_the_higher_decides_on_a_card(client, tubes):
    assert len(cards(client, undialysed(*(observation(0, value) for value in tubes)))) == 1


def test_a_charts_text_stays_text_on_a_card(client):
    labs = creatinines(unit="mg/\n\ndL")
    (card,) = cards(client, undialysed(*labs, observation(-1, 5, unit="[x](https://a.example)")))
    assert "a.example" not in card["detail"] and "\n" not in card["summary"]
    assert "mg/\n" not in card["detail"]


@pytest.mark.parametrize("hook", ["order-select", "order-sign"])
def test_a_drafted_order_is_the_plan_against_not_giving_it(client, hook):
    drafts = bundle(resource("MedicationRequest"), order(id="hd", occurrencePeriod=period(2, 5)))
    context = {"draftOrders": drafts, "selections": ["ServiceRequest/hd"]}
    (card,) = cards(client, undialysed(*RISING, hook=hook, context=context))
    none, ordered = stored(client, card)["response"]["plans"]
    assert none["schedule"] == []
    assert [tuple(run.values())[:3] for run in ordered["schedule"]] == [("ihd", 2, 3)]
    assert "from 2 h for 3 h" in card["detail"]


def test_other_orders_get_no_card_and_need_no_data(client):
    drafts = [resource("MedicationRequest", id="drug"), order(CRRT)]
    selected = {"draftOrders": bundle(*drafts), "selections": ["MedicationRequest/drug"]}
    assert cards(client, call("order-select", context=selected, labs=MISSING)) == []
    signed = {"draftOrders": bundle(drafts[0])}
    assert cards(client, call("order-sign", context=signed, labs=MISSING)) == []


def test_an_order_that_cannot_be_forecast_gets_a_card_that_says_why(client):
    context = {"draftOrders": bundle(order("265764009"))}
    (card,) = cards(client, call("order-sign", context=context))
    assert "which kind of dialysis" in card["detail"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"hook": "encounter-start"}, "hook"),
        ({"hook": "order-sign"}, "draftOrders"),
        ({"context": {}}, "context.patientId"),
        ({"extension": {"as_of": "2026-03-04T08:00:00"}}, "extension.as_of"),
    ],
)
def test_a_malformed_call_is_refused_by_field(client, change, field):
    response = client.post(SERVICE, json=call() | change)
    assert response.status_code == 422 and field in response.json()["detail"]


def test_feedback_is_stored_once_and_goes_when_its_forecast_is_purged(make_client, database_url):
    client = make_client(database_url=database_url)
    client.headers.update(new_key(database_url, "ehr", "forecast", "audit"))
    (card,) = cards(client, call())
    reason = {"reason": card["overrideReasons"][0], "userComment": "Going to theatre"}
    item = {"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": at(1)}
    feedback = [item | {"overrideReason": reason}, item | {"card": "never-issued"}]
    for _ in range(2):
        assert client.post(f"{SERVICE}/feedback", json={"feedback": feedback}).status_code == 200
    invalid = {"feedback": [item | {"outcome": "ignored"}]}
    assert client.post(f"{SERVICE}/feedback", json=invalid).json()["field"] == "feedback[0].outcome"

    (kept,) = client.get(f"/v1/forecasts/{card['uuid']}/feedback").json()["feedback"]
    assert (kept["reason_code"], kept["comment"]) == ("not-relevant", "Going to theatre")
    database = Database(database_url)
    with database.begin() as connection:
        connection.execute(records.delete().where(records.c.patient_id == "a17"))
        assert connection.scalars(sa.select(card_feedback.c.card)).all() == ["never-issued"]
    database.close()


def test_the_manuals_example_gives_a_card(client):
    manual = (Path(__file__).parents[3] / "docs/ehr.md").read_text()
    path, body = re.search(r"curl -s localhost:8000(\S+) .*? -d '(.*?)'", manual, re.S).groups()
    assert path == SERVICE
    assert len(cards(client, json.loads(body))) == 1
