import json
import math
import re
import tracemalloc

import pytest

from renalcast.forecasts import service
from tests.builders import body, on_crrt, result
from tests.servers import new_key


def test_an_answer_is_on_record_exactly_as_sent_and_delivered(make_client, database_url):
    client = make_client(database_url=database_url)
    client.headers.update(new_key(database_url, "ward", "forecast", "audit"))
    sent = json.dumps(on_crrt(patient={"id": 'µ "17" \\'}), indent=2).encode()

    answer = client.post("/v1/forecasts", content=sent)
    stored = client.get(f"/v1/forecasts/{answer.json()['id']}")

    assert [plan["name"] for plan in answer.json()["plans"]] == ["stop", "continue"]
    assert stored.content == b'{"request":%b,"response":%b}' % (sent, answer.content)


def test_the_explorers_example_runs_and_needs_no_other_site(client):
    operation = client.get("/openapi.json").json()["paths"]["/v1/forecasts"]["post"]
    example = operation["requestBody"]["content"]["application/json"]["example"]
    assert client.post("/v1/forecasts", json=example).status_code == 200

    page = client.get("/docs").text
    assert "://" not in page
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert [client.get(asset).status_code for asset in assets] == [200] * 3


def test_a_refusal_is_a_problem_document_and_is_recorded_without_its_body(client):
    refusal = client.post("/v1/forecasts", json=body([result(0, 777.25)]))

    problem = refusal.json()
    assert refusal.headers["content-type"] == "application/problem+json"
    assert refusal.status_code == problem["status"] == 422
    assert problem["detail"].startswith("history.measurements[0]")
    record = client.get("/v1/records", params={"outcome": "refused"}).json()["records"][0]
    assert record["request_id"] == problem["request_id"] == refusal.headers["x-request-id"]
    assert (record["caller"], record["status"], record["patient_id"]) == ("tests", 422, None)
    assert "777.25" not in refusal.text + record["reason"]
    assert client.get(f"/v1/forecasts/{record['id']}").status_code == 404


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/nowhere", 404), ("PUT", "/v1/forecasts", 405), ("GET", "/v1/forecasts/%00", 404)],
)
def test_every_other_error_is_a_problem_document(client, method, path, status):
    assert client.request(method, path).json()["status"] == status


def test_reads_and_searches_are_themselves_recorded(client):
    answer = client.post("/v1/forecasts", json=body(patient={"id": "read-me"})).json()
    client.get(f"/v1/forecasts/{answer['id']}")
    client.get("/v1/records", params={"patient_id": "read-me"})

    found = client.get("/v1/records", params={"patient_id": "read-me"}).json()["records"]

    assert [(each["outcome"], each["door"]) for each in found] == [
        ("read", "/v1/records"),
        ("read", "/v1/forecasts/{id}"),
        ("answered", "/v1/forecasts"),
    ]


@pytest.mark.parametrize("query", [{"patient": "a17"}, {"since": "20260301"}, {"cursor": "x"}])
def test_a_search_that_is_not_understood_is_refused(client, query):
    problem = client.get("/v1/records", params=query).json()
    assert problem["detail"].startswith(*query)
    assert problem["field"] in query


def test_a_batch_gives_the_numbers_of_single_requests_and_a_bad_patient_fails_alone(client):
    requests = [body(), {"history": {}}, on_crrt(), 7, body(model="other"), body([])]

    results = client.post("/v1/forecasts/batch", json={"requests": requests}).json()["results"]

    assert [each.get("status") for each in results] == [None, 422, None, 422, 422, 422]
    for place in (0, 2):
        alone = client.post("/v1/forecasts", json=requests[place]).json()
        for batched, single in zip(results[place]["plans"], alone["plans"], strict=True):
            medians = [plan["signals"]["creatinine"]["median"] for plan in (batched, single)]
            assert medians[0] == pytest.approx(medians[1], abs=0.001)
        stored = client.get(f"/v1/forecasts/{results[place]['id']}").json()
        assert stored == {"request": requests[place], "response": results[place]}


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_batch_states_the_length_of_its_reply(client, count):
    reply = client.post("/v1/forecasts/batch", json={"requests": [body()] * count})
    assert len(reply.json()["results"]) == count
    assert reply.headers["content-length"] == str(len(reply.content))
    assert reply.headers["content-type"] == "application/json"


def test_a_batch_holds_one_copy_of_its_answers(client, monkeypatch):
    count, size = 40, 500_000

    async def large_answer(*_):
        return b'"%b"' % (b"x" * size)

    async def without_reply_body(scope, receive, send):
        await app(scope, receive, lambda message: send({**message, "body": b""}))

    app = client.app.middleware_stack
    monkeypatch.setattr(client.app, "middleware_stack", without_reply_body)
    monkeypatch.setattr("renalcast.api.routes.batch._result", large_answer)
    tracemalloc.start()
    try:
        reply = client.post("/v1/forecasts/batch", json={"requests": [{}] * count})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert int(reply.headers["content-length"]) > count * size
    assert peak < 1.5 * count * size


@pytest.mark.parametrize(
    ("patient", "field"),
    [({"weight_kg": math.nan}, "patient.weight_kg"), ({"id": "\ud800"}, "body")],
)
def test_a_value_that_json_forbids_fails_alone_in_a_batch(client, patient, field):
    content = json.dumps({"requests": [body(patient=patient), body()]})
    results = client.post("/v1/forecasts/batch", content=content).json()["results"]
    assert [each.get("field") for each in results] == [field, None]


@pytest.mark.parametrize("content", [b"", b"\xff", b"[" * 100_000, b"9" * 5000], ids=len)
def test_a_batch_that_cannot_be_read_is_refused_whole(client, content):
    assert client.post("/v1/forecasts/batch", content=content).json()["field"] == "body"


@pytest.mark.parametrize("batch", [[], {}, {"requests": {}}, {"requests": [{}] * 2001}], ids=len)
def test_a_batch_of_the_wrong_shape_or_size_is_refused_whole(client, batch):
    assert client.post("/v1/forecasts/batch", json=batch).json()["field"] == "requests"


def test_a_bug_tripped_by_one_patient_spares_the_others(client, monkeypatch, capsys):
    real = service.read_request

    def tripping(request, vocabulary):
        if request.patient.id == "unlucky":
            raise ValueError("unlucky")
        return real(request, vocabulary)

    monkeypatch.setattr(service, "read_request", tripping)
    requests = [body(), body(patient={"id": "unlucky"}), body()]

    results = client.post("/v1/forecasts/batch", json={"requests": requests}).json()["results"]

    assert [each.get("status") for each in results] == [None, 500, None]
    assert client.post("/v1/forecasts", json=requests[1]).json()["code"] == "internal-error"
    log = capsys.readouterr().err
    assert '"exception":"ValueError"' in log
    assert "unlucky" not in log
