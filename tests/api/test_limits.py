import json
from contextlib import ExitStack

import httpx
import pytest

from tests.builders import body, results
from tests.servers import half_sent, new_key, wait_for

BAD_BODIES = {
    "too large": (b" " * (8 * 2**20 + 1), 413),
    "too many values": (b"[" + b"{}," * 1_000_000 + b"{}]", 413),
    "too deep": (b"[" * 100_000 + b"]" * 100_000, 422),
    "not a number": (json.dumps(body(results([float("nan")]))).encode(), 422),
    "not UTF-8": (b'{"model": "\xff"}', 422),
    "empty": (b"", 422),
}


@pytest.mark.parametrize("case", BAD_BODIES)
def test_a_bad_body_is_refused(client, case):
    content, status = BAD_BODIES[case]
    assert client.post("/v1/forecasts", content=content).json()["status"] == status


def test_a_small_request_cannot_ask_for_a_huge_answer(client):
    plans = [{"name": str(n), "treatments": []} for n in range(16)]
    request = body(plans=plans, step_hours=0.04, levels=[n / 21 for n in range(1, 21)])
    assert "numbers" in client.post("/v1/forecasts", json=request).json()["detail"]


def test_the_limit_holds_without_a_content_length(live_server):
    chunks = (b" " * 2**20 for _ in range(9))
    assert httpx.post(f"{live_server}/v1/forecasts", content=chunks).status_code == 413


def test_an_item_over_a_limit_fails_alone_in_a_batch(client):
    items = [b"[" * 500 + b"]" * 500, BAD_BODIES["too many values"][0], json.dumps(body()).encode()]
    content = b'{"requests":[%b]}' % b",".join(items)
    results = client.post("/v1/forecasts/batch", content=content).json()["results"]
    assert [each.get("status") for each in results] == [422, 413, None]


def test_a_full_queue_sheds_load_and_one_key_cannot_fill_it(make_server, sqlite_url):
    url = make_server(max_queue=4)
    greedy, other = (new_key(sqlite_url, name, "forecast") for name in ("greedy", "other"))
    with httpx.Client(base_url=url) as client:

        def post(key):
            return client.post("/v1/forecasts", json=body(), headers=key)

        with ExitStack() as callers:
            for _ in range(3):
                callers.enter_context(half_sent(url, greedy))
            assert (post(greedy).status_code, post(other).status_code) == (429, 200)
            callers.enter_context(half_sent(url, other))
            shed = post(other)
            assert (shed.status_code, shed.headers["retry-after"]) == (503, "1")
            assert client.get("/readyz").status_code == 200
        wait_for(lambda: post(greedy).status_code == 200)


def test_a_body_that_never_comes_gives_up_its_place(make_server, sqlite_url):
    url = make_server(body_timeout_s=0.1)
    with half_sent(url, new_key(sqlite_url, "ward", "forecast")) as caller:
        assert b" 408 " in caller.recv(100)
