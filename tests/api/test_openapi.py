import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest

from tests.builders import on_crrt
from tests.servers import new_key

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,"
CHECKS += "response_schema_conformance"


def test_replies_fit_the_document(client):
    document = client.get("/openapi.json").json()

    def assert_fits(method, template, reply):
        media_type = reply.headers["content-type"]
        described = document["paths"][template][method]["responses"][str(reply.status_code)]
        schema = described["content"][media_type]["schema"]
        jsonschema_rs.validate({**schema, "components": document["components"]}, reply.json())

    answer = client.post("/v1/forecasts", json=on_crrt())
    batch = client.post("/v1/forecasts/batch", json={"requests": [on_crrt(), {}]})
    assert_fits("post", "/v1/forecasts", answer)
    assert_fits("post", "/v1/forecasts", client.post("/v1/forecasts", json={}))
    assert_fits("post", "/v1/forecasts/batch", batch)
    assert_fits("get", "/v1/forecasts/{id}", client.get(f"/v1/forecasts/{answer.json()['id']}"))
    for path in ("/v1/records", "/v1/models", "/readyz"):
        assert_fits("get", path, client.get(path))


@pytest.mark.slow
def test_schemathesis_finds_no_fault(make_server, postgres_url, tmp_path):
    url = make_server(database_url=postgres_url)
    key = new_key(postgres_url, "fuzzer", "forecast", "audit")["Authorization"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"]
    options = ["--checks", CHECKS, "--seed=1", "--max-examples=30", f"-HAuthorization: {key}"]
    run = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-6000:]
