"""The clinician's page, as the tests work it."""

import json
from contextlib import contextmanager

from playwright.sync_api import expect

FORECASTS = "**/v1/forecasts"


class Page:
    def __init__(self, tab):
        self.tab = tab
        self.faults, self.urls = [], []
        self.request = self.answer = None
        self.chart, self.status = tab.locator("#chart"), tab.locator("#status")
        tab.on("pageerror", lambda error: self.faults.append(error.stack))
        tab.on("console", self._note_message)
        tab.on("request", self._note_request)

    def _note_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _note_request(self, request):
        self.urls.append(request.url)
        if not request.url.startswith(("http://127.0.0.1:", "data:")):
            self.faults.append(request.url)

    def visit(self, url):
        self.tab.goto(url)
        expect(self.chart.locator("svg")).to_be_visible()
        return self

    @contextmanager
    def redrawn(self, when=lambda request: True):
        """Waits until a request that `when` accepts is drawn, and keeps it with its answer."""

        def is_awaited(response):
            is_forecast = response.url.endswith("/v1/forecasts") and response.ok
            return is_forecast and when(response.request.post_data_json)

        with self.tab.expect_response(is_awaited) as awaited:
            yield
        self.request, self.answer = awaited.value.request.post_data_json, awaited.value.json()
        expect(self.chart).to_have_attribute("data-forecast", self.answer["id"])

    def choose(self, example, title):
        self.tab.get_by_label("Synthetic patient").select_option(example)
        expect(self.tab.locator("#patient-title")).to_have_text(f"{title}Synthetic")

    def click(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def field(self, path):
        return self.tab.locator(f'[data-path="{path}"]')

    def plan(self, number):
        return self.tab.get_by_role("group", name=f"Plan {number}")

    def curve(self, index):
        return self.chart.locator('[data-signal="creatinine"] [data-plan]').nth(index)

    def marks(self, kind, signal="creatinine"):
        """How many results of this kind are drawn."""
        path = self.chart.locator(f'[data-signal="{signal}"] [data-results="{kind}"]')
        return path.get_attribute("d").count("M") if path.count() else 0

    def drop(self, content):
        text = content if isinstance(content, str) else json.dumps(content)
        files = self.tab.evaluate_handle(
            """text => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([text], "dropped"));
                return transfer;
            }""",
            text,
        )
        self.chart.dispatch_event("drop", {"dataTransfer": files})

    def drag(self, grip, pixels):
        box = grip.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.tab.mouse.move(x, y)
        self.tab.mouse.down()
        self.tab.mouse.move(x + pixels, y, steps=2)
        self.tab.mouse.up()

    def give_key(self, headers):
        self.tab.get_by_label("Access key").fill(headers["Authorization"].removeprefix("Bearer "))
        self.click("Use key")

    def hold_next(self, pattern):
        """Keeps back the next such request. Returns a function that lets it be answered."""
        held = []
        self.tab.route(pattern, lambda route: route.continue_() if held else held.append(route))

        def release():
            with self.tab.expect_event("requestfinished", lambda done: done == held[0].request):
                held[0].continue_()
            # Time for the page to draw the reply, were it going to.
            self.tab.wait_for_timeout(150)

        return release
