"""`released/` holds the checkpoint of 0.1.0, and its answers for synthetic patients."""

import json
from pathlib import Path

import pytest

from renalcast.audit.records import Record
from renalcast.audit.replay import replay
from renalcast.checkpoints.store import checkpoint_from_weights

RELEASED = Path(__file__).with_name("released")
EXCHANGES = (RELEASED / "exchanges.jsonl").read_text().splitlines()


@pytest.mark.parametrize("exchange", EXCHANGES, ids=["five signals", "sensitivity", "a rule"])
def test_an_answer_of_the_first_release_still_replays(exchange):
    checkpoint = checkpoint_from_weights((RELEASED / "weights.safetensors").read_bytes())
    stored = {name: json.dumps(part) for name, part in json.loads(exchange).items()}
    assert replay(Record(door="/v1/forecasts", outcome="answered", **stored), checkpoint) == []
