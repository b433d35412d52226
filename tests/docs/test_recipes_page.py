import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from benchmarks.experiments.engine import as_cohort, with_training
from benchmarks.experiments.tumour_model import RECIPE, as_tables
from benchmarks.experiments.tumour_simulator import draw_patients, treat
from renalcast.checkpoints.recipe import Recipe, load_recipe
from renalcast.forecasts.request import parse_request
from renalcast.forecasts.service import forecast
from renalcast.training.train import train

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "recipes.md").read_text("utf-8")


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return all(item in whole for item in part)
    return whole == part


@pytest.mark.parametrize("excerpt", blocks("toml"), ids=lambda text: text.split("\n")[0])
def test_an_excerpt_is_from_the_recipe(excerpt):
    assert holds(tomllib.loads(RECIPE.read_text("utf-8")), tomllib.loads(excerpt))


def test_the_reference_names_every_key():
    schema = Recipe.model_json_schema()
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part["properties"]}
    quoted = " ".join(re.findall("`([^`]+)`", PAGE.partition("## Reference")[2]))
    assert keys - set(re.findall(r"\w+", quoted)) == set()


def test_a_short_fit_answers_the_request():
    recipe = with_training(load_recipe(RECIPE), steps=25, batch_size=24)
    cohort = as_cohort(as_tables(treat(draw_patients(400, np.random.default_rng(0)), 2)), recipe)
    request = parse_request(re.search("<<'REQUEST'\n(.*)\nREQUEST", PAGE, re.DOTALL)[1])
    answer = forecast(train(recipe, [cohort]), request)
    wait, drug, radiation = (plan["signals"]["volume"]["median"][-1] for plan in answer["plans"])
    assert wait > 315
    # The simulator's dose of the drug leaves three quarters in the end.
    assert drug / wait == pytest.approx(0.75, abs=0.07)
    assert radiation < 0.8 * wait


@pytest.mark.slow
def test_the_commands_run_as_written(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", "".join(blocks("sh"))],
        cwd=ROOT,
        env=os.environ | {"PATH": path, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in ("Wrote tumour", "wait", "radiation", "cm3"))
