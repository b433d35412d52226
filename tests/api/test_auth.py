import httpx
import pytest

from tests.builders import body
from tests.servers import new_key

NO_KEY = {"Authorization": ""}


def test_a_forecast_needs_a_key_and_the_refusal_says_how_to_make_one(client):
    for headers in (NO_KEY, {"Authorization": "Bearer rck_guess"}):
        refusal = client.post("/v1/forecasts", json=body(), headers=headers)
        assert (refusal.status_code, refusal.headers["www-authenticate"]) == (401, "Bearer")
        assert "renalcast keys create" in refusal.json()["detail"]


def test_each_scope_opens_only_its_own_routes(client, module_database_url):
    def statuses(scope):
        key = new_key(module_database_url, f"only-{scope}", scope)
        return [
            client.post("/v1/forecasts", json=body(), headers=key).status_code,
            client.post("/v1/forecasts/batch", json={"requests": []}, headers=key).status_code,
            client.get("/v1/records", headers=key).status_code,
            client.get("/v1/forecasts/unknown", headers=key).status_code,
        ]

    assert statuses("forecast") == [200, 200, 403, 403]
    assert statuses("audit") == [403, 403, 200, 404]


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/v1/models", "/metrics", "/docs"])
def test_status_needs_no_key(client, path):
    assert client.get(path, headers=NO_KEY).status_code == 200


def test_a_key_over_its_rate_waits_while_others_do_not(client, module_database_url):
    key = new_key(module_database_url, "slow", "forecast", per_minute=3)
    batch = client.post("/v1/forecasts/batch", json={"requests": [body()] * 3}, headers=key)
    refusal = client.post("/v1/forecasts", json=body(), headers=key)

    assert (batch.status_code, refusal.status_code) == (200, 429)
    assert 1 <= int(refusal.headers["retry-after"]) <= 20
    assert client.post("/v1/forecasts", json=body()).status_code == 200


def test_no_auth_opens_forecasts_but_not_the_record(live_server):
    answer = httpx.post(f"{live_server}/v1/forecasts", json=body()).json()
    assert httpx.get(f"{live_server}/v1/forecasts/{answer['id']}").status_code == 401


def test_no_auth_refuses_a_foreign_host_or_origin(live_server):
    cases = [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ]
    with httpx.Client(base_url=live_server) as client:
        for headers, status in cases:
            assert client.post("/v1/forecasts", json=body(), headers=headers).status_code == status
