import json
from pathlib import Path

import pytest

from renalcast.errors import InvalidRequest
from renalcast.forecasts.example import EXAMPLE_REQUEST
from renalcast.forecasts.request import MAX_MEASUREMENTS, parse_request
from tests.builders import at, body, case_of, result

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("request_body", "field"),
    [
        ({"history": {"measurements": []}}, "history.treatments"),
        (body(treatments=[{"kind": "crrt", "start": at(-3)}]), "history.treatments[0].end"),
        (body(plans=[{"name": "a", "treatment": []}]), "plans[0].treatments"),
        (body(horizon=24), "horizon"),
        (body([result(0, float("nan"))]), "history.measurements[0].value"),
        (body([result(0, True)]), "history.measurements[0].value"),
        (body([result(0, "2.4")]), "history.measurements[0].value"),
        (body([result(0, 1)] * (MAX_MEASUREMENTS + 1)), "history.measurements"),
        (body(patient={"id": "a\0"}), "patient.id"),
        (body(horizon_hours=169), "horizon_hours"),
        (body(levels=[90]), "levels[0]"),
        (body(thresholds=[{"signal": "bun", "above": 1, "below": 2}]), "thresholds[0]"),
        ([], "body"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_field(request_body, field):
    with pytest.raises(InvalidRequest) as refusal:
        parse_request(json.dumps(request_body).encode())
    assert refusal.value.field == field


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-04T08:00:00",
        "2026-03-04",
        "20260304",
        1772611200,
        "2026-02-30T08:00:00Z",
        "0001-01-01T00:00:00+05:00",
        "9999-12-31T23:00:00Z",
    ],
)
def test_as_of_must_be_a_full_time_with_room_around_it(time):
    with pytest.raises(InvalidRequest, match=r"^as_of"):
        parse_request(body(as_of=time))


@pytest.mark.parametrize(
    "text", [b"", b"[" * 100_000, b'{"model": "\\ud800"}', b"\xff\xfe"], ids=len
)
def test_what_is_not_json_is_refused(text):
    with pytest.raises(InvalidRequest, match="not valid JSON"):
        parse_request(text)


def test_a_refusal_never_repeats_a_value():
    secret = "Jane Doe, 1961-04-12"
    with pytest.raises(InvalidRequest) as refusal:
        parse_request(body(patient={"age_years": secret, "sex": secret, secret: 1}))
    assert "Jane" not in str(refusal.value)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.json")), ids=lambda path: path.name)
def test_examples_are_read_whole_and_survive_storage(path):
    request = parse_request(b"\xef\xbb\xbf" + path.read_bytes())
    assert parse_request(request.model_dump_json()) == request
    assert case_of(path.read_bytes()).ignored == []


def test_the_explorer_offers_the_readmes_example():
    assert json.loads((EXAMPLES / "crrt.json").read_text()) == EXAMPLE_REQUEST
