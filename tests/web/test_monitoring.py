import httpx
from playwright.sync_api import expect

from tests.builders import at, body, results
from tests.servers import new_key


def test_the_page_shows_drift_to_an_audit_key_alone(blank, make_server, sqlite_url):
    key = new_key(sqlite_url, "auditor", "forecast", "audit")
    tab, url = blank.tab, make_server()
    with httpx.Client() as caller:
        for number in range(12):
            for hour, values in ((0, [1.0] * 4), (24, [1.0] * 4 + [2.0])):
                measurements = results(values, every=24, last=hour)
                request = body(measurements, patient={"id": str(number)}, as_of=at(hour))
                caller.post(f"{url}/v1/forecasts", json=request, headers=key).raise_for_status()
    tab.goto(f"{url}/monitoring")

    tab.get_by_label("Key").fill("wrong")
    blank.click("Show")
    expect(tab.get_by_role("status")).to_contain_text("key")
    expect(tab.get_by_role("table")).to_have_count(0)

    tab.get_by_label("Key").fill(key["Authorization"].split()[1])
    blank.click("Show")
    expect(tab.get_by_role("status")).to_contain_text("results ran higher than forecast")
    expect(tab.get_by_role("row", name="2026-03-05")).to_contain_text("12")
    expect(tab.get_by_role("img")).to_have_count(2)


def test_the_page_says_why_it_has_no_figures(blank, sites):
    tab = blank.tab
    tab.goto(f"{sites.keyed}/monitoring?model=latest")
    tab.get_by_label("Key").fill(sites.keys["audit"]["Authorization"].split()[1])
    blank.click("Show")
    expect(tab.get_by_role("status")).to_contain_text("model: ")

    tab.route("**/v1/monitoring*", lambda route: route.fulfill(status=502, body="<h1>Down</h1>"))
    blank.click("Show")
    expect(tab.get_by_role("status")).to_have_text("The server answered with status 502.")
