"""End to end, against FHIR servers on loopback."""

from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from renalcast.api.app import create_app
from renalcast.api.settings import Settings
from tests.api.cds.ehr import MISSING, ON_CRRT, SERVICE, TOKEN, call, fhir_server
from tests.fhir.resources import CRRT, WEIGHT, bundle, observation, patient, procedure

NOTHING = dict.fromkeys(("patient", "labs", "dialysis", "urine", "weight", "conditions"), MISSING)
FAILED = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "timeout"}]}
OTHER = {"reference": "Patient/b2"}


@pytest.fixture(scope="module")
def servers():
    with fhir_server() as listed, fhir_server() as unlisted:
        yield listed, unlisted


@pytest.fixture
def ehr(servers):
    """The listed server. No test may cause a request to the other."""
    listed, unlisted = servers
    listed.reset()
    yield listed
    assert unlisted.seen == []


@pytest.fixture(scope="module")
def post(servers, module_database_url):
    settings = Settings(
        database_url=module_database_url,
        no_auth=True,
        fhir_servers=f"{servers[0].url}/",
        fhir_timeout_s=1.5,
        fhir_max_pages=5,
        max_large_body_mb=1,
    )
    with TestClient(create_app(settings), base_url="http://127.0.0.1") as client:
        yield lambda body: client.post(SERVICE, json=body)


def detail(response):
    return response.json()["cards"][0]["detail"]


def refusal(response):
    assert response.status_code == 412
    return response.json()["detail"]


def continued_at(url, *resources):
    return bundle(*resources, link=[{"relation": "next", "url": url}])


def test_data_fetched_page_by_page_gives_the_same_card_as_prefetched_data(post, ehr):
    prefetched = post(call(server=ehr.url))
    assert ehr.seen == []
    assert detail(post(call(server=ehr.url, **NOTHING))) == detail(prefetched)
    assert len(ehr.seen) == 8  # Six queries, and two more pages of labs.
    assert {headers["Authorization"] for _, headers in ehr.seen} == {f"Bearer {TOKEN}"}
    assert not any("Cookie" in headers for _, headers in ehr.seen)


@pytest.mark.parametrize("key", ["dialysis", "labs"])
def test_a_prefetched_first_page_is_continued(post, ehr, key):
    query = {"dialysis": "Procedure?patient=a17", "labs": "Observation?patient=a17&offset=3"}[key]
    first = continued_at(f"{ehr.url}/{query}", *(ON_CRRT[:3] if key == "labs" else ()))
    assert detail(post(call(server=ehr.url, **{key: first}))) == detail(post(call()))


@pytest.mark.parametrize(
    "dialysis", [MISSING, FAILED, {}, "", patient(), bundle(FAILED), bundle(total=2)]
)
def test_a_failed_dialysis_prefetch_is_fetched_again_or_refused(post, ehr, dialysis):
    assert refusal(post(call(dialysis=dialysis))).startswith("prefetch.dialysis: ")
    assert "continue" in detail(post(call(server=ehr.url, dialysis=dialysis)))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((500, FAILED, {}), "status 500"),
        ((403, FAILED, {}), "status 403"),
        ((200, FAILED, {}), "OperationOutcome"),
        ((200, bundle(FAILED), {}), "reports an error"),
        ((200, bundle(total=3), {}), "incomplete"),
        ((200, b"<html>Sign in</html>", {}), "not a JSON object"),
        ((200, b"{}", {"Content-Length": "99"}), "could not be reached"),
        ((200, b" " * 2**21, {}), "size limit"),
        ("stall", "took over 1.5 s"),
    ],
)
def test_a_server_that_fails_or_stalls_is_never_taken_for_no_dialysis(post, ehr, reply, cause):
    ehr.replies["Procedure"] = reply
    assert cause in refusal(post(call(server=ehr.url, dialysis=MISSING)))


def test_a_query_that_cannot_be_read_to_its_end_is_refused(post, ehr):
    ehr.page_size = 1
    assert "over 5 pages" in refusal(post(call(server=ehr.url, labs=MISSING)))
    ehr.replies["offset=2"] = (503, FAILED, {})
    assert "status 503" in refusal(post(call(server=ehr.url, labs=MISSING)))
    assert "no fhirServer" in refusal(post(call(dialysis=continued_at(f"{ehr.url}/Procedure"))))


def test_the_token_goes_to_no_server_that_is_not_listed(post, ehr, servers):
    elsewhere, origin = servers[1].url, ehr.url.removesuffix("/fhir")
    disguised = elsewhere.replace("//", f"//{origin.removeprefix('http://')}@")
    for server in (elsewhere, disguised, f"{ehr.url}-test", f"{ehr.url}/../admin", "::"):
        assert "not listed" in refusal(post(call(server=server, dialysis=MISSING)))
    links = [elsewhere, disguised, elsewhere.removeprefix("http:"), f"{ehr.url}-test", ""]
    for link in [*links, f"{origin}/admin", f"{ehr.url}/../admin", f"{ehr.url}/%2e%2e/admin"]:
        sent = call(server=ehr.url, dialysis=continued_at(link))
        assert "not on the listed server" in refusal(post(sent))
    assert ehr.seen == []
    ehr.replies["Procedure"] = (302, b"", {"Location": f"{elsewhere}/Procedure"})
    assert "status 302" in refusal(post(call(server=ehr.url, dialysis=MISSING)))


@pytest.mark.parametrize("patient_id", ["..", "a17/../b2", "a17&patient=b2", "a17,b2", ""])
def test_a_patient_id_cannot_change_the_query(post, ehr, patient_id):
    response = post(call(server=ehr.url, context={"patientId": patient_id}, **NOTHING))
    assert (response.status_code, response.json()["field"]) == (422, "context.patientId")
    assert ehr.seen == []


def test_optional_data_is_used_if_it_can_be_had_and_is_otherwise_named(post, ehr):
    ehr.resources.append(observation(-5, 55, WEIGHT, "kg"))
    assert "eight" not in detail(post(call(server=ehr.url, weight=MISSING)))
    ehr.replies["Observation"] = (500, FAILED, {})
    assert "Not available from the EHR: weight" in detail(
        post(call(server=ehr.url, weight=MISSING))
    )


@pytest.mark.parametrize(
    "prefetch",
    [
        {"patient": patient(id="b2")},
        {"labs": bundle(observation(-1, 5.0, subject=OTHER))},
        {"dialysis": bundle(procedure(CRRT, -9, subject=OTHER))},
    ],
)
def test_another_patients_prefetch_is_refused(post, prefetch):
    assert refusal(post(call(**prefetch))).startswith(f"prefetch.{next(iter(prefetch))}: ")


def test_the_token_is_neither_stored_nor_logged_nor_echoed(post, ehr, module_database_url, capfd):
    sound = call(server=ehr.url, **NOTHING)
    responses = [post(sound), post(sound | {"hook": 7}), post(sound | {"fhirServer": None})]
    assert [response.status_code for response in responses] == [200, 422, 412]
    database = Path(module_database_url.removeprefix("sqlite:///"))
    stored = b"".join(path.read_bytes() for path in database.parent.iterdir())
    logged = capfd.readouterr().err
    assert responses[0].json()["cards"][0]["uuid"].encode() in stored and SERVICE in logged
    assert TOKEN.encode() not in stored
    assert TOKEN not in logged + "".join(response.text for response in responses)
