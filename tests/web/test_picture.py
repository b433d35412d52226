"""What the page shows, on screen and on paper."""

import re

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from renalcast.web.examples import EXAMPLES
from tests.api.cds.ehr import SERVICE, call
from tests.builders import SESSION, on_crrt, result
from tests.fhir.resources import POTASSIUM, bundle, creatinines, observation

HOSTILE = "<img src=x onerror=alert(1)></text><script>alert(1)</script>\"'&amp;"


def assert_accessible(page):
    violations = Axe().run(page.tab).response["violations"]
    serious = [each for each in violations if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []


def test_each_synthetic_patient_is_plotted(page):
    expect(page.tab.get_by_role("heading", level=1)).to_contain_text("Synthetic")
    for name, example in reversed(EXAMPLES.items()):
        page.choose(name, example.title)
        assert page.marks("used") == len(example.labs)
        assert page.marks("used", "urine_output") == len(example.urine_ml)
        for index, plan in enumerate(example.plans):
            expect(page.curve(index)).to_have_attribute("data-plan", plan)


def test_the_answer_is_spelled_out_beside_the_picture(page):
    with page.redrawn():
        page.drop(on_crrt([result(-1, 99, "potassium"), result(-2, 6.4, "potassium")]))
    answer, main = page.answer, page.tab.get_by_role("main")
    for question in answer["assessment"]["questions"]:
        expect(main).to_contain_text(question["answer"])
    for plan in answer["plans"]:
        expect(main).to_contain_text(plan["support"]["reason"])
    expect(page.tab.locator("#warnings p")).to_have_count(len(answer["warnings"]))
    expect(page.tab.locator("#warnings")).to_contain_text(re.compile("potassium", re.I))
    expect(main).to_contain_text(answer["ignored"][0]["reason"], ignore_case=True)
    assert page.marks("ignored", "potassium") == 1
    difference = answer["contrasts"][0]["signals"]["creatinine"]["median"][-1]
    expect(page.tab.locator(".contrast .figure")).to_have_text(f"−{-difference:.1f}")
    page.click("Read the model card")
    expect(page.tab.get_by_role("dialog").get_by_role("heading").first).to_contain_text("kidney")
    page.click("Close")


def test_a_cards_link_speaks_to_a_clinician(blank, sites):
    urine_tests = [observation(-hour, 50, "2161-8") for hour in range(1, 6)]
    potassium = observation(-1, 5.2, POTASSIUM, "mmol/L")
    labs = bundle(*creatinines([2.0, 2.4, 19.0, 3.2, 3.6]), potassium, *urine_tests)
    hook = httpx.post(sites.open + SERVICE, json=call(labs=labs, dialysis=None))
    page = blank.visit(hook.json()["cards"][0]["links"][0]["url"])
    for index, title in enumerate(["No dialysis", "IHD now", "CRRT now"]):
        expect(page.curve(index)).to_have_attribute("data-plan", title)
        expect(page.field(f"plans[{index}].name")).to_have_value(title)
    expect(page.chart.locator('[data-signal="potassium"] [data-plan]')).to_have_count(3)
    main = page.tab.get_by_role("main")
    expect(main.locator(".line.item strong").first).to_contain_text("%")
    expect(main.locator(".line .muted").first).to_contain_text("90% band")
    expect(main).to_contain_text("not in blood (5 entries)")
    expect(page.tab.locator("#warnings")).to_contain_text("set aside")
    assert not re.findall(r'\w_\w|\[\d|Observation|ihd|"none"', main.inner_text())


def test_values_are_read_by_pointer_and_keyboard_in_either_unit(blank, sites):
    page = blank.visit(sites.open)
    readout = page.tab.locator("#readout")
    page.chart.press("ArrowLeft")
    expect(readout).to_contain_text("4 Mar, 07:00")
    expect(readout).to_contain_text("Creatinine1.7 mg/dL")
    with page.redrawn():
        page.tab.get_by_role("radio", name="µmol/L").check()
    expect(page.tab.get_by_role("region", name="Two questions")).to_contain_text("µmol/L")
    expect(page.tab.get_by_role("region", name="Two questions")).not_to_contain_text("mg/dL")
    box = page.curve(0).bounding_box()
    page.tab.mouse.move(box["x"] + box["width"] + 10, box["y"] + 30)
    last = page.answer["plans"][0]["signals"]["creatinine"]["median"][-1]
    expect(readout).to_contain_text(f"Stop CRRT{last:.0f} (")
    page.chart.press("Escape")
    page.chart.press("ArrowLeft")
    expect(readout).to_contain_text("Creatinine150 µmol/L")


def test_a_refusal_is_said_without_the_apis_terms(page):
    session = page.plan(1)
    session.get_by_role("button", name="+ Session").click()
    for label, value, said in [
        ("Every (h)", "2", "Must be no shorter than the treatment, which needs an end"),
        ("For (h)", "0", "Must be more than 0; for no treatment, remove it"),
        ("For (h)", "x", "Must be a number"),
    ]:
        session.get_by_label(label).fill(value)
        expect(page.tab.locator("#field-error")).to_have_text(said)


def test_hostile_names_stay_text(page):
    request = on_crrt(plans=[SESSION | {"name": HOSTILE}, {"name": "__proto__", "treatments": []}])
    with page.redrawn():
        page.drop(request | {"patient": {"id": HOSTILE}})
    page.chart.press("End")
    for place in ("#patient-title", "#chart", "#outlook", "#findings", "#readout"):
        expect(page.tab.locator(place)).to_contain_text(HOSTILE)
    assert page.tab.locator("main :is(img, script)").count() == 0


def test_the_policy_stops_markup_and_inline_script(page):
    attempts = [
        "document.body.innerHTML = '<b></b>'",
        "document.createElement('script').text = 'alert(1)'",
    ]
    for attempt in attempts:
        with page.tab.expect_console_message(), pytest.raises(Exception, match="Trusted"):
            page.tab.evaluate(attempt)
    page.faults.clear()


def test_it_is_accessible_wide_and_in_a_side_panel_with_an_error(blank, sites):
    page = blank.visit(sites.open)
    with page.redrawn():
        page.plan(1).get_by_role("button", name="+ Rule").click()
    page.click("Edit data")
    assert_accessible(page)
    page.tab.set_viewport_size({"width": 320, "height": 700})
    page.field("patient.age_years").fill("old")
    expect(page.status).to_be_visible()
    assert_accessible(page)
    assert page.tab.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize(
    ("paper", "plan_count"), [("Letter", 3), pytest.param("A4", 16, marks=pytest.mark.slow)]
)
def test_it_prints_on_one_page(page, paper, plan_count):
    plans = [SESSION | {"name": f"Plan number {index}"} for index in range(plan_count)]
    others = [result(-1, 6.5, "potassium"), result(-1, 50, "bun"), result(-1, 20, "bicarbonate")]
    with page.redrawn():
        page.drop(on_crrt(others, plans=plans))
    width = page.chart.locator("svg").get_attribute("width")
    assert len(re.findall(rb"/Type\s*/Page\b", page.tab.pdf(format=paper))) == 1
    expect(page.chart.locator("svg")).to_have_attribute("width", width)
