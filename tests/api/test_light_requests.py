"""Which requests the server may run on its event loop."""

import pytest

from renalcast.api.forecaster import _is_light
from renalcast.forecasts.example import EXAMPLE_REQUEST
from renalcast.forecasts.request import parse_request
from tests.builders import SESSION, STOP, body


def sessions(every_h):
    run = {"kind": "ihd", "duration_hours": 0.3, "repeat_every_hours": every_h}
    return [STOP, {"treatments": [run]}]


@pytest.mark.parametrize(
    "request_body",
    [
        EXAMPLE_REQUEST,
        body(),
        body(plans=[STOP, SESSION], horizon_hours=168),
        body(plans=sessions(24)),
    ],
)
def test_everyday_requests_are_light(request_body):
    assert _is_light(parse_request(request_body))


@pytest.mark.parametrize(
    "options",
    [
        {"plans": sessions(0.85), "at_hours": [168]},
        {"plans": sessions(5e-324)},
        {"plans": [STOP], "step_hours": 0.06, "levels": []},
        {"at_hours": [168], "thresholds": [{"signal": "creatinine", "above": 4}] * 32},
    ],
    ids=["repeats", "endless repeats", "points", "thresholds"],
)
def test_much_work_for_a_small_answer_is_not_light(options):
    assert not _is_light(parse_request(body(**options)))
