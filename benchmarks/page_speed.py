"""The time from an edit on the page to the redrawn curve, beside the server's share of it.

python -m benchmarks.page_speed
"""

import statistics
import tempfile

from renalcast.web.examples import EXAMPLES
from tests.browser import NOT_INSTALLED, find_chromium, launched
from tests.builders import KIDNEY, on_crrt, results, urine
from tests.servers import ServerProcess
from tests.web.page import Page

EDITS = 30
WARM_UP = 5
GOAL_MS = 100

# From the input event until the frame with the new curve has been painted.
TIME_AN_EDIT = """async hours => {
    await new Promise(resolve => setTimeout(resolve, 100));
    performance.clearResourceTimings();
    const chart = document.getElementById("chart");
    const input = document.querySelector('[data-path="plans[1].treatments[0].duration_hours"]');
    const drawn = new Promise(resolve =>
        new MutationObserver((_, observer) => resolve(observer.disconnect()))
            .observe(chart, { attributeFilter: ["data-forecast"] }));
    const before = chart.dataset.forecast;
    const started = performance.now();
    input.value = hours;
    input.dispatchEvent(new Event("input"));
    await drawn;
    await new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
    const totalMs = performance.now() - started;
    if (chart.dataset.forecast === before) throw new Error("the edit was refused");
    return [totalMs, performance.getEntriesByType("resource").at(-1).duration];
}"""


def patients():
    five_signals = EXAMPLES["crrt-dependent"].request(KIDNEY)
    labs = {"bun": 40, "potassium": 4.4, "bicarbonate": 22}
    long_stay = urine(20, first=-336)
    for signal, value in labs.items():
        long_stay += results([value] * 84, signal, every=4)
    return {
        "Creatinine alone": on_crrt(),
        "The opening patient: five signals": five_signals,
        "Five signals, 14 days of hourly urine": on_crrt(long_stay),
    }


def print_row(page, name, request):
    with page.redrawn():
        page.drop(request)
    timings = [page.tab.evaluate(TIME_AN_EDIT, 10 + edit) for edit in range(WARM_UP + EDITS)]
    total_ms, server_ms = zip(*timings[WARM_UP:], strict=True)
    median_ms = statistics.median(total_ms)
    cells = [
        name,
        len(request["history"]["measurements"]),
        f"{median_ms:.0f} ms",
        f"{statistics.quantiles(total_ms, n=10)[-1]:.0f} ms",
        f"{statistics.median(server_ms):.0f} ms",
        f"{median_ms / GOAL_MS:.2f}",
    ]
    print("|", " | ".join(map(str, cells)), "|")


def main():
    if not find_chromium():
        raise SystemExit(NOT_INSTALLED)
    with (
        tempfile.TemporaryDirectory() as folder,
        ServerProcess(f"sqlite:///{folder}/page.sqlite", "--no-auth") as server,
        launched() as browser,
    ):
        page = Page(browser.new_page(viewport={"width": 1440, "height": 900}))
        page.visit(server.wait_until_ready().url)
        print(f"| Patient | Results | Median | 90th percentile | Request | Of {GOAL_MS} ms |")
        print("| --- | ---: | ---: | ---: | ---: | ---: |")
        for name, request in patients().items():
            print_row(page, name, request)


if __name__ == "__main__":
    main()
