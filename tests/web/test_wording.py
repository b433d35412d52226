"""The rewordings are patterns, so they are held against the messages that the API really gives."""

import re

import pytest

from renalcast.web.wording import REWORDINGS, WEIGHT_ASSUMED, plan_rewordings, plan_titles, reworded
from tests.builders import KIDNEY, RISE, at, body, result, results, treatment
from tests.fhir.resources import IHD, bundle, coded, creatinines, observation, patient, procedure


def planned(**run):
    return body(plans=[{"treatments": [{"kind": "ihd", **run}]}])


def with_results(*more, **fields):
    return body([*results(RISE), *more], **fields)


DEFAULT_PLANS = body(treatments=[treatment("ihd", -1)], patient=None)
REQUESTS = [
    DEFAULT_PLANS,
    body(as_of="yesterday"),
    body([result(-900, 2.0)]),
    body([result(0, "2.0")]),
    body(results([0.9, 1.0, 9.0, 0.9, 1.0], every=6)),
    with_results(result(0, 9000, "bun")),
    with_results(result(-30, 50, "urine_output"), signals=["urine_output"]),
    with_results(result(0, 1, "urine_output", "mL/kg/h"), patient=None),
    body(treatments=[treatment("ihd", -4, -8)]),
    body(treatments=[treatment("ihd", -60, -8)]),
    body(treatments=[{"kind": "ihd", "start": at(-4)}]),
    planned(duration_hours=0),
    planned(duration_hours=4, repeat_every_hours=2),
    planned(duration_hours=0.1, repeat_every_hours=0.2),
]
FLAWED_CHART = bundle(
    patient(),
    *creatinines(),
    observation(None, 2.0),
    observation(-1, None, dataAbsentReason={"text": "lost"}),
    observation(-2, 2.0, modifierExtension=[{"url": "https://ehr.example/flag"}]),
    observation(-3, 2.0, code=coded("X1", "https://ehr.example", display="Creatinine")),
    procedure("", -9, code={"text": "CVVH"}),
    procedure(IHD, -40),
)


def messages_in(reply):
    if "detail" in reply:
        return [reply["detail"].removeprefix(f"{reply['field']}: ")]
    return [
        *(each["message"] for each in reply["warnings"]),
        *(each["reason"] for each in reply["ignored"]),
        *reply["data_used"]["assumed"],
    ]


@pytest.fixture(scope="module")
def messages(client):
    replies = [client.post("/v1/forecasts", json=request) for request in REQUESTS]
    chart = {"bundle": FLAWED_CHART, "as_of": at(0), "no_dialysis": True}
    replies.append(client.post("/v1/fhir/forecasts", json=chart))
    return [message for reply in replies for message in messages_in(reply.json())]


@pytest.mark.parametrize("pattern", [pattern for pattern, _ in REWORDINGS])
def test_each_rewording_matches_a_real_message(messages, pattern):
    assert any(re.search(pattern, message) for message in messages)


def test_no_field_is_named_after_rewording(messages):
    jargon = re.compile(r"[a-z]_[a-z]|[a-z][A-Z][a-z]|\[\d*\]|\bnull\b")
    assert [each for each in map(reworded, messages) if jargon.search(each)] == []


def test_default_plans_go_by_their_titles(client):
    answer, titles = client.post("/v1/forecasts", json=DEFAULT_PLANS).json(), plan_titles(KIDNEY)
    names = [plan["name"] for plan in answer["plans"]]
    assert set(names) <= titles.keys()

    said = [*messages_in(answer), answer["contrasts"][0]["sensitivity"]["summary"]]
    text = " ".join(reworded(each, plan_rewordings(titles)) for each in said)
    assert 'Plan "no dialysis" ends' in text and 'under "IHD now"' in text
    assert not any(re.search(rf"\b{name}\b", text) for name in names)


def test_an_assumed_weight_is_recognised(messages):
    assert any(message.startswith(WEIGHT_ASSUMED) for message in messages)
