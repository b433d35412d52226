import json
import re

import pytest
from typer.testing import CliRunner

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.recipe import load_recipe
from renalcast.checkpoints.store import load_checkpoint, save_checkpoint
from renalcast.cli.main import app
from renalcast.errors import RenalcastError
from tests.evaluation.wards import simulated

# The name of a cohort is the user's text.
NAME = "<img src=x> ward"


def run(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohorts") / NAME
    simulated(folder, stays=14, seed=3, counterfactuals=True)
    return folder


@pytest.fixture
def additive(tmp_path):
    save_checkpoint(Checkpoint.untrained(load_recipe("creatinine-additive")), tmp_path / "additive")
    return tmp_path / "additive"


def test_two_checkpoints_are_compared_in_json_and_in_one_page(ward, additive, tmp_path):
    report = tmp_path / "report.html"
    models = ["--models", additive, "--models", "kidney"]

    result = run(ward, *models, "--max-forecasts", 20, "--json", "--report", report)

    found, page = json.loads(result.stdout), report.read_text()
    first, second = (model["accuracy"][0]["figures"] for model in found["models"])
    ratio = found["comparison"][0]["figures"]["mae_ratio"]
    assert ratio["value"] == pytest.approx(second["mae"]["value"] / first["mae"]["value"], rel=1e-4)
    assert ratio["lower"] < ratio["value"] < ratio["upper"]
    assert first["last_value_mae"] == second["last_value_mae"]
    assert all(model["counterfactuals"] and model["effects"] for model in found["models"])

    assert f"{100 * second['coverage_90']['value']:.1f}%" in page
    for expected in ("female", "age 45-64", "AKI stage 3", "Overlap", "had nothing been given"):
        assert expected in page
    assert re.search(r"Trained on .*mimic-iv-demo \(\d+ stays", page)
    assert not re.search(r"<img|<script|<link|\bhref=", page)
    assert "general-3-" not in page + result.stdout, "no patient is named"


def test_the_card_gets_one_section_for_a_cohort_and_keeps_the_rest(ward, additive):
    card = additive / "MODEL_CARD.md"
    card.write_text("# A model\n\nBefore.\n")
    arguments = ward, "--models", additive, "--update-card", "--max-forecasts"

    printed = run(*arguments, 5).stdout
    card.write_text(card.read_text() + "\n## Notes\n\nAfter.\n")
    run(*arguments, 6)

    text = load_checkpoint(additive).card
    assert "5 forecasts" in printed
    assert text.startswith("# A model\n\nBefore.\n\n## Measured on \\<img")
    assert text.endswith("|\n\n## Notes\n\nAfter.\n")
    assert "6 forecasts" in text
    assert "5 forecasts" not in text


@pytest.mark.parametrize("name", ["report.pdf", "missing/report.html"])
def test_a_report_that_could_not_be_written_is_refused_before_the_work(tmp_path, name):
    with pytest.raises(RenalcastError, match="--report"):
        run(tmp_path / "no cohort", "--report", tmp_path / name)
