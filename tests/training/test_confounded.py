import subprocess
import sys

import pytest
import torch

from benchmarks.confounding import additive_tables
from renalcast.checkpoints.recipe import load_recipe
from renalcast.checkpoints.store import load_checkpoint
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.write import write_cohort
from renalcast.policy.settings import ConfoundingSettings
from renalcast.training.fit import Fitting
from renalcast.training.train import Options, train

REFITTING = "Refitting under confounding"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("confounded") / "cohort"
    write_cohort(additive_tables(0.4, stays=30, seed=0), folder)
    return folder


def fit(folder, refit_share=1.0, steps=4, optimiser="adam", **options):
    recipe = load_recipe("schulam")
    training = recipe.training.model_copy(
        update={"optimiser": optimiser, "steps": steps, "batch_size": 8}
    )
    settings = ConfoundingSettings(refit_share=refit_share)
    recipe = recipe.model_copy(update={"training": training, "confounding": settings})
    return train(recipe, [read_cohort(folder, recipe.vocabulary)], Options(**options))


def test_a_run_killed_between_refits_resumes_to_the_same_weights(folder, tmp_path):
    def die(stage, done, _):
        if (stage, done) == (REFITTING, 6):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(folder, progress_dir=tmp_path, on_progress=die)
    steps = []
    resumed = fit(folder, progress_dir=tmp_path, on_progress=lambda *step: steps.append(step))
    assert [done for stage, done, _ in steps if stage == REFITTING] == [7, 8]
    assert resumed.sha256 == fit(folder).sha256


def test_a_killed_lbfgs_fit_resumes_without_repeating_a_step(folder, tmp_path, monkeypatch):
    def die(stage, done, _):
        if (stage, done) == ("Fitting", 5):
            raise KeyboardInterrupt

    settings = {"refit_share": 0, "steps": 8, "optimiser": "lbfgs"}
    whole = fit(folder, **settings)
    with pytest.raises(KeyboardInterrupt):
        fit(folder, progress_dir=tmp_path, on_progress=die, **settings)
    computed, loss = [], Fitting._loss
    monkeypatch.setattr(Fitting, "_loss", lambda *given: computed.append(1) or loss(*given))

    assert fit(folder, progress_dir=tmp_path, **settings).sha256 == whole.sha256
    assert len(computed) == whole.manifest.training.steps - 5


def test_refits_leave_the_ordinary_model_as_it_was(folder):
    plain, refitted = fit(folder, refit_share=0), fit(folder)
    assert not plain.effect_slopes
    assert refitted.effect_slopes["dose"] != 0
    torch.testing.assert_close(*(m.parameter_sets["outcome"] for m in (plain, refitted)))


@pytest.mark.slow
def test_two_processes_refit_as_one_does(folder, tmp_path):
    command = ["-m", "renalcast", "train", folder, "--recipe", "schulam", "--steps", "12"]
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    for launcher, name in (([], "one"), (torchrun, "two")):
        subprocess.run([sys.executable, *launcher, *command, "--out", tmp_path / name], check=True)
    one, two = (load_checkpoint(tmp_path / name).parameter_sets for name in ("one", "two"))
    torch.testing.assert_close(one["confounding"], two["confounding"], atol=1e-5, rtol=1e-4)
