"""Keys and links, in the browser and at the routes behind the page."""

import re
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from renalcast.api.routes.links import sign
from tests.builders import on_crrt


@pytest.fixture
def stored(sites):
    """The id of a forecast on record."""
    request = on_crrt() | {"patient": {"id": "on-record"}}
    return httpx.post(f"{sites.open}/v1/forecasts", json=request).json()["id"]


def link_to(sites, forecast_id, minutes=5):
    """Signed by one replica, and pointing at the other."""
    secret = sites.open_app.state.service.link_secret
    return sign(forecast_id, sites.keyed, secret, timedelta(minutes=minutes))


def test_a_keyed_server_opens_on_an_example_and_asks_for_a_key_to_edit(blank, sites):
    page = blank.visit(sites.keyed)
    page.plan(1).get_by_label("Continue CRRT").check()
    expect(page.status).to_contain_text("Enter an access key")
    page.give_key(sites.keys["audit"])
    expect(page.status).to_contain_text("lacks the forecast scope")
    with page.redrawn():
        page.give_key(sites.keys["forecast"])
    page.visit(sites.keyed).plan(1).get_by_label("Continue CRRT").check()
    expect(page.status).to_contain_text("Enter an access key")


def test_a_stored_forecast_needs_an_audit_key_even_without_auth(blank, sites, stored):
    blank.tab.goto(f"{sites.open}/#forecast={stored}")
    expect(blank.status).to_contain_text("Enter an access key")
    assert blank.chart.locator("svg").count() == 0
    blank.give_key(sites.keys["audit"])
    expect(blank.chart).to_have_attribute("data-forecast", stored)


def test_a_signed_link_opens_its_forecast_until_it_expires(blank, sites, stored):
    page = blank.visit(link_to(sites, stored))
    expect(page.chart).to_have_attribute("data-forecast", stored)
    expect(page.tab.get_by_role("heading", level=1)).to_have_text(re.compile("on-record.*Stored"))
    assert not any("token" in url for url in page.urls)
    page.tab.goto(link_to(sites, stored, minutes=-1))
    expect(page.status).to_contain_text("expired")
    assert page.chart.locator("svg").count() == 0


def test_a_link_opens_nothing_else_and_its_reads_are_recorded(sites, stored):
    (token,) = parse_qs(urlsplit(link_to(sites, stored)).fragment)["token"]
    other = httpx.post(f"{sites.open}/v1/forecasts", json=on_crrt()).json()["id"]
    with httpx.Client(base_url=sites.keyed, headers={"Authorization": f"Bearer {token}"}) as http:
        assert http.get(f"/page/links/{stored}").json()["response"]["id"] == stored
        for path in (f"/page/links/{other}", f"/v1/forecasts/{stored}", "/v1/records"):
            assert http.get(path).status_code == 401
        for path in ("/v1/forecasts", "/page/requests", "/page/bundles"):
            assert http.post(path, json=on_crrt()).status_code == 401
        unsigned = {"Authorization": f"Bearer {token.rpartition('.')[0]}."}
        assert http.get(f"/page/links/{stored}", headers=unsigned).status_code == 401
        reads = http.get("/v1/records?caller=link:signed&outcome=read", headers=sites.keys["audit"])
    assert reads.json()["records"][0]["reason"] == f"forecast {stored}"


def test_an_example_is_answered_once_and_recorded_as_a_what_if(sites):
    with httpx.Client(base_url=sites.keyed) as http:
        first, second = (http.get("/page/examples/rising").json()["response"] for _ in range(2))
        record = http.get(f"/v1/forecasts/{first['id']}", headers=sites.keys["audit"]).json()
        assert http.get("/page/examples/other").status_code == 404
    assert first == second == record["response"]
    assert record["request"]["what_if"] is True


def test_only_listed_sites_may_frame_the_page(sites, make_client):
    policy = httpx.get(sites.keyed).headers["content-security-policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert policy.endswith("frame-ancestors 'self'")
    listed = make_client(page_embedders="https://ehr.example").get("/")
    assert listed.headers["content-security-policy"] == f"{policy} https://ehr.example"
