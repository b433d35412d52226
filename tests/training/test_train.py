import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

from renalcast.checkpoints.checkpoint import OUTCOME
from renalcast.checkpoints.recipe import load_recipe
from renalcast.checkpoints.store import load_checkpoint
from renalcast.cli.main import app
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.errors import InvalidCheckpoint, InvalidCohort
from renalcast.training import fit
from renalcast.training.train import Options, train


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training") / "ward"
    simulate(Settings(stays=16, seed=3), counterfactuals=False).write(folder)
    return folder


def trained(folder, name="creatinine-additive", steps=6, **options):
    recipe = load_recipe(name)
    ahead = recipe.training.ahead and recipe.training.ahead.model_copy(update={"batch_size": 6})
    brief = recipe.training.model_copy(update={"steps": steps, "batch_size": 4, "ahead": ahead})
    recipe = recipe.model_copy(update={"training": brief})
    return train(recipe, [read_cohort(folder, recipe.vocabulary)], Options(**options))


def test_training_improves_the_held_out_score_and_repeats_exactly(folder):
    first, again, other = (trained(folder, seed=seed) for seed in (0, 0, 1))
    assert first.manifest.training.held_out_after > first.manifest.training.held_out_before
    assert first.sha256 == again.sha256 != other.sha256


def test_an_interrupted_run_resumes_to_the_same_checkpoint(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "CHECK_EVERY_STEPS", 2)

    def die(stage, done, _):
        if (stage, done) == ("Fitting", 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(folder, progress_dir=tmp_path, on_progress=die)
    seen = []
    resumed = trained(folder, progress_dir=tmp_path, on_progress=lambda *step: seen.append(step))
    assert [done for stage, done, _ in seen if stage == "Fitting"] == [6]
    assert resumed.sha256 == trained(folder).sha256


def test_training_stops_when_the_held_out_score_does_not_improve(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "CHECK_EVERY_STEPS", 1)
    monkeypatch.setattr(fit, "PATIENCE_STEPS", 2)
    descend = fit.Fitting._loss
    monkeypatch.setattr(
        fit.Fitting, "_loss", lambda self, score: descend(self, lambda p: -score(p))
    )
    words = ["train", str(folder), "--recipe", "creatinine-additive", "--out", str(tmp_path)]
    assert "starting parameters were kept" in CliRunner().invoke(app, words).stdout
    run = load_checkpoint(tmp_path).manifest.training
    assert (run.best_step, run.steps) == (0, 2)


def test_untrained_classes_stay_as_declared_and_cases_are_stored(folder):
    checkpoint = trained(folder, "kidney", steps=2, held_out_share=0)
    declared = torch.tensor(checkpoint.recipe.model.function.mean.value, dtype=torch.float64)
    moved = (checkpoint.parameter_sets[OUTCOME]["function.mean"] != declared).tolist()
    spec = checkpoint.recipe.model
    assert moved == [name not in spec.untrained_classes for name in spec.classes]
    assert len(checkpoint.manifest.cases) == len(checkpoint.recipe.cases)


def test_a_cohort_with_nothing_to_train_on_is_refused(folder):
    with pytest.raises(InvalidCohort, match="no stay is left"):
        trained(folder, hidden=lambda _: True)


def test_the_command_adapts_a_checkpoint_and_overwrites_none(checkpoint, folder, tmp_path):
    words = ["train", str(folder), "--from", "kidney", "--steps", "1", "--out", str(tmp_path / "a")]
    words += ["--held-out", "0"]
    assert "Wrote kidney" in CliRunner().invoke(app, words, catch_exceptions=False).stdout
    adapted = load_checkpoint(tmp_path / "a")
    assert adapted.manifest.training.adapted_from == checkpoint.sha256
    means = [each.parameter_sets[OUTCOME]["function.mean"] for each in (adapted, checkpoint)]
    assert 0 < (means[0] - means[1]).abs().max() < 0.05
    assert isinstance(CliRunner().invoke(app, words).exception, InvalidCheckpoint)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_two_processes_reach_the_fit_of_one(folder, tmp_path):
    words = ["train", str(folder), "--recipe", "creatinine-additive", "--steps", "4", "--out"]
    CliRunner().invoke(app, [*words, str(tmp_path / "one")], catch_exceptions=False)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    subprocess.run(
        [*torchrun, *loopback, "-m", "renalcast", *words, tmp_path / "two"], check=True, timeout=300
    )
    one, two = (load_checkpoint(tmp_path / name) for name in ("one", "two"))
    assert one.manifest.training.best_step == 4
    torch.testing.assert_close(
        one.parameter_sets[OUTCOME], two.parameter_sets[OUTCOME], atol=1e-6, rtol=1e-5
    )
