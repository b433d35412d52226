"""Changing plans and moving "now"."""

import pytest
from playwright.sync_api import expect

from tests.web.page import FORECASTS


def first_run(request):
    return request["plans"][0]["treatments"][0]


def last_median(page, index):
    return page.answer["plans"][index]["signals"]["creatinine"]["median"][-1]


def test_a_session_is_added_moved_and_resized(page):
    untreated = page.curve(0).get_attribute("d")
    with page.redrawn():
        page.plan(1).get_by_role("button", name="+ Session").click()
    assert page.curve(0).get_attribute("d") != untreated
    assert page.request["what_if"] is True
    hour_px = page.tab.locator(".lane").first.bounding_box()["width"] / 72
    start = page.tab.get_by_role("slider", name="start of IHD")
    length = page.tab.get_by_role("slider", name="length of IHD")
    with page.redrawn(lambda request: first_run(request)["start_hours"] == 20):
        page.drag(start, 20 * hour_px)
    with page.redrawn(lambda request: first_run(request)["duration_hours"] == 7):
        page.drag(length, 3 * hour_px)
    with page.redrawn(lambda request: first_run(request)["start_hours"] == 22):
        start.press("ArrowRight")
        page.tab.keyboard.press("ArrowRight")
    (run,) = page.answer["plans"][0]["schedule"]
    assert (run["start_hours"], run["duration_hours"]) == (22, 7)
    expect(page.plan(1).get_by_label("Start (h)")).to_have_value("22")
    page.click("Undo edits")
    expect(page.curve(0)).to_have_attribute("d", untreated)


def test_crrt_is_switched_and_the_plan_no_longer_passes_for_the_original(page):
    with page.redrawn():
        page.plan(1).get_by_label("Continue CRRT").check()
    assert last_median(page, 0) == pytest.approx(last_median(page, 1), abs=0.001)
    expect(page.curve(0)).to_have_attribute("data-plan", "Stop CRRT (edited)")
    expect(page.plan(1).get_by_label("Continue CRRT")).to_be_focused()
    with page.redrawn():
        page.tab.keyboard.press("Space")
    assert last_median(page, 0) > 2 * last_median(page, 1)
    expect(page.curve(0)).to_have_attribute("data-plan", "Stop CRRT")


def test_a_rule_shows_the_chance_of_dialysis(page):
    page.click("+ Add a plan")
    page.plan(3).get_by_role("button", name="+ Rule").click()
    with page.redrawn(lambda request: "'above': 2.5" in str(request["plans"])):
        page.plan(3).get_by_label("Level").fill("2,5")
    assert last_median(page, 2) < last_median(page, 0)
    expect(page.chart).to_contain_text("dialysed by the end")
    expect(page.tab.locator("#outlook")).to_contain_text("IHD if Creatinine is above 2.5 mg/dL")


def test_now_moves_into_the_past_over_what_then_happened(page):
    with page.redrawn():
        page.tab.get_by_label("Move “now”").fill("-80")
    assert page.request["as_of"] == "2026-03-01T01:00:00+01:00"
    assert page.answer["data_used"]["results"]["creatinine"] == 4
    assert (page.marks("used"), page.marks("later")) == (4, 7)
    given = page.answer["plans"][-1]
    assert (given["name"], given["schedule"][0]["start_hours"]) == ("What was given", 9)
    with page.redrawn():
        page.click("Latest")
    assert (len(page.answer["plans"]), page.marks("later")) == (2, 0)


def test_a_refused_edit_marks_its_field_and_the_curves(page):
    length = page.plan(2).get_by_label("For (h)")
    length.fill("1o")
    expect(length).to_have_attribute("aria-invalid", "true")
    expect(page.plan(2).locator("#field-error")).to_contain_text("number")
    expect(page.status).to_contain_text("out of date")
    with page.redrawn():
        length.fill("10")
    expect(page.status).to_be_empty()
    expect(page.tab.locator("#field-error")).to_have_count(0)


def test_a_lost_server_is_said_and_can_be_tried_again(page):
    page.tab.route(FORECASTS, lambda route: route.abort(), times=1)
    page.plan(1).get_by_label("Continue CRRT").check()
    expect(page.status).to_contain_text("could not be reached")
    with page.redrawn():
        page.click("Try again")
    expect(page.status).to_be_empty()


@pytest.mark.parametrize("late_value", ["5", "refused"])
def test_a_late_reply_never_draws_over_a_newer_one(page, late_value):
    release = page.hold_next(FORECASTS)
    length = page.plan(2).get_by_label("For (h)")
    length.fill(late_value)
    with page.redrawn():
        length.fill("40")
    release()
    assert page.chart.get_attribute("data-forecast") == page.answer["id"]
    assert page.status.text_content() == ""


def test_a_late_reply_never_draws_over_another_patient(page):
    release_edit = page.hold_next(FORECASTS)
    page.plan(1).get_by_label("Continue CRRT").check()
    release_example = page.hold_next("**/page/examples/*")
    page.tab.get_by_label("Synthetic patient").select_option("thrice-weekly")
    release_edit()
    assert page.chart.locator("svg").count() == 0
    page.choose("rising", "Rising, not yet dialysed")
    release_example()
    assert page.curve(0).get_attribute("data-plan") == "Wait"
