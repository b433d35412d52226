"""Typing, pasting and dropping a patient."""

from playwright.sync_api import expect

from tests.builders import RISE, at, body, result, results


def bundle(values):
    def observation(hour, value):
        return {
            "resourceType": "Observation",
            "status": "final",
            "subject": {"reference": "Patient/p1"},
            "code": {"coding": [{"system": "http://loinc.org", "code": "14682-9"}]},
            "effectiveDateTime": at(hour),
            "valueQuantity": {"value": value, "unit": "umol/L"},
        }

    resources = [observation(12 * index, value) for index, value in enumerate(values)]
    resources[0]["status"] = "entered-in-error"
    return {"resourceType": "Bundle", "entry": [{"resource": each} for each in resources]}


def confirm_no_dialysis(page):
    expect(page.field("history.treatments").locator("#field-error")).to_be_visible()
    assert page.chart.locator("svg").count() == 0
    with page.redrawn():
        page.tab.get_by_label("No dialysis was given").check()


def test_a_patient_is_typed_and_unknown_dialysis_is_asked_about(page):
    page.click("New patient")
    page.tab.get_by_label("Identifier").fill("marker-4711")
    page.tab.get_by_label("Forecast from").fill("2026-07-01T09:00")
    page.click("+ Result")
    page.tab.get_by_label("Value", exact=True).fill("2.4")
    confirm_no_dialysis(page)
    typed = {"time": "2026-07-01T09:00:00+02:00", "signal": "creatinine", "value": 2.4}
    assert page.request["history"]["measurements"] == [typed | {"unit": "mg/dL"}]
    expect(page.plan(2)).to_be_visible()

    page.tab.get_by_label("Value", exact=True).fill("212")
    expect(page.field("history.measurements[0]").locator("#field-error")).to_be_visible()

    assert not any("4711" in url for url in [*page.urls, page.tab.url, page.tab.title()])
    stores = "[localStorage.length, sessionStorage.length, document.cookie, history.state]"
    assert page.tab.evaluate(stores) == [0, 0, "", None]


def test_pasted_rows_start_a_new_patient(page):
    page.click("Edit data")
    rows = "Ward\nDate;Creatinine (µmol/L);Na\n03/04/2026 06:00;180,5;140\n04/04/2026 06:00;250;"
    page.tab.get_by_label("Rows of results").fill(rows)
    page.click("Add rows")
    expect(page.tab.locator("#rows-error")).to_contain_text("Line 3: “03/04/2026 06:00” could")
    page.tab.get_by_label("Date order").select_option("day")
    page.click("Add rows")
    expect(page.tab.locator("#rows-done")).to_contain_text("Left out: the column “Na”")
    confirm_no_dialysis(page)
    assert [each["value"] for each in page.request["history"]["measurements"]] == [180.5, 250]
    expect(page.chart).to_contain_text("Creatinineµmol/L")

    page.tab.get_by_label("Rows of results").fill("HD\t2026-04-03 10:00\t2026-04-03 14:00")
    with page.redrawn():
        page.click("Add rows")
    assert page.answer["data_used"]["treatments"] == 1


def test_a_fault_far_up_a_dropped_request_is_shown_at_its_row(page):
    measurements = [result(-100, 2, unit="furlongs"), *results(RISE * 3, every=4)]
    page.drop(body(measurements))
    expect(page.field("history.measurements[0].unit")).to_have_attribute("aria-invalid", "true")
    with page.redrawn():
        page.field("history.measurements[0].unit").select_option("mg/dL")
    assert page.marks("used") == len(measurements)


def test_a_refused_file_leaves_the_patient_alone(page):
    shown = page.chart.get_attribute("data-forecast")
    for content, cause in [
        ('{"history": ', "not valid JSON"),
        ({"resourceType": "Patient"}, "neither"),
        ({"history": {"measurements": [result(0, 2)]}}, "history.treatments"),
    ]:
        page.drop(content)
        expect(page.tab.locator("#file-error")).to_contain_text(cause)
    assert page.chart.get_attribute("data-forecast") == shown


def test_now_cannot_go_back_into_a_bundles_untimed_dialysis(page):
    chart = bundle([200] * 24)
    session = {
        "resourceType": "Procedure",
        "status": "completed",
        "subject": {"reference": "Patient/p1"},
        "code": {"coding": [{"system": "http://snomed.info/sct", "code": "233575001"}]},
        "performedDateTime": at(24),
    }
    chart["entry"].append({"resource": session})
    with page.redrawn():
        page.drop({"bundle": chart, "no_dialysis": True})
    page.tab.get_by_label("Move “now”").fill("-200")
    expect(page.status).to_contain_text("dialysis at unknown times")


def test_a_bundle_opens_at_its_last_result_and_its_silence_is_not_none(page):
    page.drop(bundle([900, 150, 220, 290]))
    confirm_no_dialysis(page)
    assert page.answer["data_used"]["last_results"]["creatinine"]["age_hours"] == 0
    assert page.marks("used") == 3
    expect(page.tab.get_by_role("region", name="Data used")).to_contain_text("entered-in-error")
