"""Draws the pictures in docs/images again, from the shipped model.

python -m benchmarks.pictures
"""

import tempfile
from pathlib import Path

import httpx

from renalcast.forecasts.request import parse_request
from renalcast.web.plot import write_plot
from tests.browser import launched
from tests.builders import KIDNEY
from tests.servers import ServerProcess
from tests.web.page import Page

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        ServerProcess(f"sqlite:///{folder}/pictures.sqlite", "--no-auth") as server,
        launched() as browser,
    ):
        url = server.wait_until_ready().url
        example = httpx.get(f"{url}/page/examples/crrt-dependent", timeout=60).json()
        request = parse_request(example["request"])
        write_plot(IMAGES / "forecast.png", request, example["response"], KIDNEY)
        tab = browser.new_page(viewport={"width": 1440, "height": 1040}, timezone_id="UTC")
        Page(tab).visit(url).tab.screenshot(path=IMAGES / "page.png")


if __name__ == "__main__":
    main()
