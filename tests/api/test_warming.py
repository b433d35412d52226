"""The server's trial patient must reach each compiled loop, or a caller waits for Numba."""

from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

from renalcast.api.vetting import vet
from renalcast.cgp import paths, sampling
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.recipe import load_recipe
from renalcast.checkpoints.store import save_checkpoint
from renalcast.forecasts import futures

TUMOUR = Path(__file__).parents[2] / "benchmarks/experiments/recipes/tumour.toml"


def loops_reached(recipe, folder):
    save_checkpoint(Checkpoint.untrained(recipe), folder)
    loops = {"mirrored_draws": sampling, "balance": paths, "_first_hour": futures}
    with ExitStack() as stack:
        spies = {
            name: stack.enter_context(patch.object(module, name, wraps=getattr(module, name)))
            for name, module in loops.items()
        }
        vet(folder, allow_failed_cases=False)
    return {name for name, spy in spies.items() if spy.called}


@pytest.mark.parametrize("name", ["schulam", TUMOUR], ids=["no danger levels", "own covariates"])
def test_a_linear_model_draws_paths_and_looks_for_crossings(name, tmp_path):
    assert loops_reached(load_recipe(name), tmp_path / "model") == {"mirrored_draws", "_first_hour"}


def test_the_mass_balance_is_reached_where_the_main_signal_is_not_cleared(tmp_path):
    recipe = load_recipe("kidney")
    vocabulary = recipe.vocabulary.model_copy(update={"main_signal": "potassium"})
    changed = recipe.model_copy(update={"vocabulary": vocabulary})
    assert "balance" in loops_reached(changed, tmp_path / "model")
