"""The time from an edit on the page to the redrawn curve, and the CPU time behind it.

python -m benchmarks.page_speed
"""

import tempfile

import numpy as np
import psutil

from renalcast.web.examples import EXAMPLES
from tests.browser import NOT_INSTALLED, find_chromium, launched
from tests.builders import KIDNEY, on_crrt, results, urine
from tests.servers import ServerProcess
from tests.web.page import Page

EDITS = 30
WARM_UP = 5

# From the input event until the frame with the new curve has been painted.
TIME_AN_EDIT = """async hours => {
    await new Promise(resolve => setTimeout(resolve, 100));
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
    return totalMs;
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


def cpu_clock(page, server):
    """A function that gives the CPU seconds spent so far by the page's thread and by the server."""
    session = page.tab.context.new_cdp_session(page.tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def read():
        metrics = session.send("Performance.getMetrics")["metrics"]
        page_s = next(each["value"] for each in metrics if each["name"] == "TaskDuration")
        return np.array([page_s, sum(psutil.Process(server.process.pid).cpu_times()[:2])])

    return read


def print_row(page, cpu_s, name, request):
    with page.redrawn():
        page.drop(request)
    for edit in range(WARM_UP):
        page.tab.evaluate(TIME_AN_EDIT, 1 + edit)
    before_s = cpu_s()
    total_ms = [page.tab.evaluate(TIME_AN_EDIT, 10 + edit) for edit in range(EDITS)]
    figures_ms = [*np.percentile(total_ms, [50, 90]), *(1000 * (cpu_s() - before_s) / EDITS)]
    count = len(request["history"]["measurements"])
    print(f"| {name} | {count} |", *(f"{each:.0f} ms |" for each in figures_ms))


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
        print("| Patient | Results | Median | 90th percentile | Page CPU | Server CPU |")
        print("| --- | ---: | ---: | ---: | ---: | ---: |")
        cpu_s = cpu_clock(page, server)
        for name, request in patients().items():
            print_row(page, cpu_s, name, request)


if __name__ == "__main__":
    main()
