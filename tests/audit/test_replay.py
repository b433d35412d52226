"""`released/` holds the checkpoint of 0.1.0, and its answers for synthetic patients."""

import json
from pathlib import Path

import pytest

from renalcast.audit.records import Record
from renalcast.audit.replay import replay
from renalcast.checkpoints.store import checkpoint_from_weights
from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast
from tests.builders import body, results

RELEASED = Path(__file__).with_name("released")
EXCHANGES = (RELEASED / "exchanges.jsonl").read_text().splitlines()


@pytest.mark.parametrize("exchange", EXCHANGES, ids=["five signals", "sensitivity", "a rule"])
def test_an_answer_of_the_first_release_still_replays(exchange):
    checkpoint = checkpoint_from_weights((RELEASED / "weights.safetensors").read_bytes())
    stored = {name: json.dumps(part) for name, part in json.loads(exchange).items()}
    assert replay(Record(door="/v1/forecasts", outcome="answered", **stored), checkpoint) == []


@pytest.mark.parametrize(("moved", "differences"), [(0.005, 0), (0.05, 1)])
def test_only_rounding_is_forgiven_at_a_high_level(checkpoint, moved, differences):
    request = body(results([900, 950, 1000], unit="umol/L"))
    answer = forecast(checkpoint, parse_request(request))
    answer["contrasts"][0]["signals"]["creatinine"]["bands"][0]["lower"][1] += moved
    stored = {"request": json.dumps(request), "response": json.dumps(answer)}
    record = Record(door="/v1/forecasts", outcome="answered", **stored)
    assert len(replay(record, checkpoint)) == differences
