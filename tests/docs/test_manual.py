"""The manual's examples run and show what the product says, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from renalcast.cli.main import app

ROOT = Path(__file__).parents[2]
CARD = ROOT / "models/kidney/MODEL_CARD.md"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
TIDY = ROOT.parent / "shared/data/tidy"


def numbers(table):
    return [float(number) for number in re.findall(r"-?\d+\.\d+", table)]


@pytest.mark.parametrize(("page", "folder"), [(ROOT / "README.md", ROOT), (CARD, TIDY)])
def test_the_forecast_shown_is_the_one_given(page, folder, monkeypatch):
    if not folder.is_dir():
        pytest.skip("the open cohorts are not here")
    monkeypatch.chdir(folder)
    command, shown = re.search(
        r"renalcast (forecast .*)\n```\n\n```text\n([^`]*)```", page.read_text("utf-8")
    ).groups()
    printed = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False).stdout
    table = printed[printed.index("creatinine in") :].partition("\n\n")[0]
    assert len(numbers(shown)) > 50
    assert numbers(shown) == pytest.approx(numbers(table), abs=0.011)


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_curl_example_is_answered(page, live_server):
    text = (ROOT / page).read_text("utf-8")
    route, file = re.search(r"curl -s localhost:8000(\S+) .* -d @(\S+)", text).groups()
    reply = httpx.post(live_server + route, json=json.loads((ROOT / file).read_text("utf-8")))
    assert [plan["name"] for plan in reply.json()["plans"]] == ["stop", "continue"]


def test_the_batch_example_gives_an_answer_and_a_problem(live_server):
    text = (ROOT / "docs/api.md").read_text("utf-8")
    command = re.search(r"```sh\n(echo [^`]*)```", text)[1].replace("localhost:8000", live_server)
    printed = subprocess.check_output(["sh", "-c", command], cwd=ROOT)
    assert [each.get("status") for each in json.loads(printed)["results"]] == [None, 422]


def test_the_card_describes_the_shipped_weights(checkpoint):
    assert set(re.findall(r"kidney ([0-9a-f]{12})", checkpoint.card)) == {checkpoint.version}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_find_their_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text("utf-8")):
        text = (page.parent / (file or page.name)).read_text("utf-8")
        headings = re.findall("^#+ (.*)", text.lower(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
