import io
import json
import os
from contextlib import redirect_stderr

from tests.builders import at, body, result

MARKER = "Zq7marker"
NUMBER = 3.14159


def marked_request():
    patient = {"id": MARKER, "age_years": 60 + NUMBER, "weight_kg": 80 + NUMBER}
    measurements = [result(0, NUMBER, id=MARKER), result(-1, NUMBER, MARKER, MARKER)]
    return body(measurements, patient=patient, plans=[{"name": MARKER, "treatments": []}])


def with_each_leaf_marked(value):
    """Copies of `value` in which one leaf or key at a time is the marker."""
    if isinstance(value, dict):
        yield {**value, MARKER: 1}
        for key, inner in value.items():
            yield from ({**value, key: copy} for copy in with_each_leaf_marked(inner))
    elif isinstance(value, list) and value:
        yield from ([copy, *value[1:]] for copy in with_each_leaf_marked(value[0]))
    else:
        yield MARKER


def test_no_patient_data_or_token_reaches_the_log_or_the_metrics(client, capsys):
    requests = [marked_request(), *with_each_leaf_marked(marked_request())]
    statuses = {client.post("/v1/forecasts", json=each).status_code for each in requests}
    client.post("/v1/forecasts/batch", json={"requests": requests})
    for token in (MARKER, f"rck_{MARKER}"):
        client.post("/v1/forecasts", json=body(), headers={"Authorization": f"Bearer {token}"})
    for path in (f"/v1/forecasts/{MARKER}", f"/v1/records?patient_id={MARKER}", f"/{MARKER}"):
        client.get(path)

    log, metrics = capsys.readouterr().err, client.get("/metrics").text

    assert statuses == {200, 422}
    lines = [json.loads(line) for line in log.splitlines()]
    assert len({line["request_id"] for line in lines}) == len(requests) + 6
    assert 'renalcast_requests_total{route="/v1/forecasts",status="401"} 2.0' in metrics
    key = client.headers["authorization"].split()[1]
    for secret in (MARKER, str(NUMBER), at(0)[:13], key):
        assert secret not in log + metrics


def test_a_log_that_cannot_be_written_fails_no_request(client):
    closed_reader, writer = os.pipe()
    os.close(closed_reader)
    broken = io.TextIOWrapper(io.FileIO(writer, "w"), write_through=True)
    with broken, redirect_stderr(broken):
        assert client.post("/v1/forecasts", json=body()).status_code == 200


def test_a_proxys_request_id_is_kept_if_it_is_plain(client):
    def echoed(request_id):
        return client.get("/healthz", headers={"X-Request-ID": request_id}).headers["x-request-id"]

    assert echoed("abc-123") == "abc-123"
    assert echoed('a" b').isalnum()
