import json
import time
import uuid

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from fastapi.testclient import TestClient

from renalcast.api.app import create_app
from renalcast.api.cds import tokens
from renalcast.api.settings import InvalidSettings, Settings, read_settings
from tests.api.cds.ehr import SERVICE, call, fhir_server
from tests.fhir.resources import bundle
from tests.servers import new_key

PUBLIC_URL, ISSUER = "https://cds.example.org/renalcast", "https://ehr.example.org"
KEYS = {
    "ES384": ec.generate_private_key(ec.SECP384R1()),
    "RS384": rsa.generate_private_key(65537, 2048),
}
STRANGERS_KEY = ec.generate_private_key(ec.SECP384R1())
NO_DIALYSIS_ORDER = call("order-sign", context={"draftOrders": bundle()})


def key_set(keys):
    def public(key):
        algorithm = "RS384" if isinstance(key, rsa.RSAPrivateKey) else "ES384"
        return jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)

    return {"keys": [public(key) | {"kid": name} for name, key in keys.items()]}


def signed(path=SERVICE, *, algorithm="ES384", key=None, header=(), lives_s=300, **claims):
    now = int(time.time())
    usual = {"iss": ISSUER, "aud": PUBLIC_URL + path, "iat": now, "exp": now + lives_s}
    claims = usual | {"jti": str(uuid.uuid4())} | claims
    claims = {name: value for name, value in claims.items() if value is not None}
    key = key or KEYS.get(algorithm)
    key = key and jwt.Key.load(key, algorithm)
    token = jwt.encode(claims, key, algorithm, {"kid": algorithm, **dict(header)})
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def ehr():
    with fhir_server() as server:
        server.replies["jwks"] = (200, key_set(KEYS), {})
        yield server


@pytest.fixture(scope="module")
def client(ehr, module_database_url):
    settings = Settings(
        database_url=module_database_url,
        public_url=PUBLIC_URL,
        cds_clients=[{"issuer": ISSUER, "jwks_url": f"{ehr.url}/jwks"}],
        cors_origins="https://ehr.example.org, https://b.example.org",
    )
    with TestClient(create_app(settings), base_url="http://127.0.0.1") as client:
        yield client


def status(client, headers):
    return client.post(SERVICE, json=NO_DIALYSIS_ORDER, headers=headers).status_code


def test_a_listed_clients_token_works_once_and_names_the_caller(client, ehr, module_database_url):
    headers = signed(algorithm="RS384", header={"jku": f"{ehr.url}/jwks"}, nbf=int(time.time()))
    card = client.post(SERVICE, json=call(), headers=headers).json()["cards"][0]
    assert card["links"][0]["url"].startswith(f"{PUBLIC_URL}/#")
    assert status(client, headers) == 401
    assert status(client, signed(aud=["https://b.example.org", PUBLIC_URL + SERVICE])) == 200
    auditor = new_key(module_database_url, "auditor", "audit")
    records = client.get("/v1/records?outcome=answered", headers=auditor).json()["records"]
    assert records[0]["caller"] == f"jwt:{ISSUER}"


@pytest.mark.parametrize(
    "fault",
    [
        {"iss": "https://b.example.org"},
        {"aud": PUBLIC_URL},
        {"aud": f"http://127.0.0.1{SERVICE}"},
        {"aud": f"{PUBLIC_URL}{SERVICE}/feedback"},
        {"lives_s": -2},
        {"lives_s": 10**12},
        {"iat": time.time() + 3600},
        {"nbf": time.time() + 3600},
        *({name: None} for name in ("iss", "aud", "exp", "iat", "jti")),
        {"jti": ""},
        {"key": STRANGERS_KEY},
        {"algorithm": "none", "header": {"kid": "ES384"}},
        {"algorithm": "HS256", "key": "k" * 32, "header": {"kid": "RS384"}},
        {"header": {"kid": "RS384"}},
        {"header": {"kid": "unknown"}},
        {"header": {"typ": "at+jwt"}},
    ],
    ids=",".join,
)
def test_a_token_with_any_fault_gets_a_bare_401(client, fault):
    response = client.post(SERVICE, json=call(), headers=signed(**fault))
    assert response.status_code == 401
    assert response.json()["detail"] == "Authorization: the token was not accepted."


def test_a_key_set_that_is_not_listed_is_never_fetched(client, ehr):
    ehr.replies["theirs"] = (200, key_set({"ES384": STRANGERS_KEY}), {})
    assert status(client, signed(key=STRANGERS_KEY, header={"jku": f"{ehr.url}/theirs"})) == 401
    assert not any("theirs" in path for path, _ in ehr.seen)


def test_rotated_keys_are_fetched_but_not_for_every_unknown_id(client, ehr, monkeypatch):
    monkeypatch.setattr(tokens, "_REFETCH_GAP_S", 0)
    monkeypatch.setitem(ehr.replies, "jwks", (200, key_set(KEYS | {"new": STRANGERS_KEY}), {}))
    assert status(client, signed(key=STRANGERS_KEY, header={"kid": "new"})) == 200
    monkeypatch.setattr(tokens, "_REFETCH_GAP_S", 600)
    ehr.seen.clear()
    assert status(client, signed(header={"kid": "newer"})) == 401
    assert ehr.seen == []


def test_each_route_has_its_own_audience_and_a_token_opens_no_other(client):
    assert client.get("/cds-services").status_code == 200
    assert client.get("/cds-services", headers=signed("/cds-services")).status_code == 200
    assert client.get("/cds-services", headers=signed()).status_code == 401
    assert client.post(f"{SERVICE}/feedback", json={}).status_code == 401
    assert "keys create" in client.post(SERVICE, json=call()).json()["detail"]
    assert status(client, {"Authorization": "Bearer not.a.token"}) == 401
    for path in ("/v1/forecasts", "/v1/fhir/forecasts"):
        assert client.post(path, json={}, headers=signed(path)).status_code == 401


def test_a_token_used_on_one_replica_is_refused_on_another(make_client, database_url, tmp_path):
    (keys := tmp_path / "keys.json").write_text(json.dumps(key_set(KEYS)))
    trusted = {"public_url": PUBLIC_URL, "cds_clients": [{"issuer": ISSUER, "jwks_file": keys}]}
    replicas = [make_client(database_url=database_url, **trusted) for _ in range(2)]
    headers = signed()
    assert [status(replica, headers) for replica in replicas] == [200, 401]


def test_only_listed_origins_may_call_and_only_the_ehrs_routes(client):
    def allowed(origin, path=SERVICE):
        asked = {"Access-Control-Request-Method": "POST", "Origin": origin}
        asked["Access-Control-Request-Headers"] = "authorization,content-type"
        return client.options(path, headers=asked).headers.get("access-control-allow-origin")

    assert allowed(ISSUER) == ISSUER
    assert allowed("https://c.example.org") is None
    assert allowed(ISSUER, "/v1/records") is None
    refused = client.post(SERVICE, json=call(), headers={"Origin": ISSUER})
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, ISSUER)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("CDS_CLIENTS", '[{"issuer": "a", "jwks_url": "https://a.example/k"}]', "PUBLIC_URL"),
        ("CDS_CLIENTS", '[{"issuer": "a", "jwks_url": "http://a.example/k"}]', "https"),
        ("CDS_CLIENTS", '[{"issuer": "a"}]', "jwks_url or"),
        ("CDS_CLIENTS", "https://a.example", "JSON"),
        ("CORS_ORIGINS", "*", "URL"),
        ("FHIR_SERVERS", "https://user:secret@a.example/fhir", "plain base URL"),
    ],
)
def test_an_unsafe_setting_stops_the_start(monkeypatch, name, value, cause):
    monkeypatch.setenv(f"RENALCAST_{name}", value)
    with pytest.raises(InvalidSettings, match=f"(?s)RENALCAST_{name}.*{cause}"):
        read_settings()
