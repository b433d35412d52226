import json
from pathlib import Path

import pytest

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.recipe import load_recipe
from renalcast.checkpoints.store import (
    MANIFEST,
    WEIGHTS,
    find_checkpoints,
    load_checkpoint,
    require_free,
    save_checkpoint,
)
from renalcast.errors import InvalidCheckpoint


@pytest.fixture
def saved(checkpoint, tmp_path):
    save_checkpoint(checkpoint, tmp_path / "model")
    return tmp_path / "model"


def edit_manifest(folder, **changes):
    (folder / MANIFEST).write_text(
        json.dumps(json.loads((folder / MANIFEST).read_text()) | changes)
    )


def flip_last_byte(folder):
    weights = (folder / WEIGHTS).read_bytes()
    (folder / WEIGHTS).write_bytes(weights[:-1] + bytes([weights[-1] ^ 1]))


def test_a_checkpoint_loads_as_it_was_saved(checkpoint, saved):
    loaded = load_checkpoint(saved)
    assert (loaded.sha256, loaded.manifest, loaded.card) == (
        checkpoint.sha256,
        checkpoint.manifest,
        checkpoint.card,
    )


def test_the_shipped_checkpoint_was_fitted_from_the_bundled_recipe(checkpoint):
    assert checkpoint.recipe == load_recipe("kidney")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_last_byte, "SHA-256"),
        (lambda folder: (folder / WEIGHTS).unlink(), "cannot be read"),
        (lambda folder: (folder / MANIFEST).write_text("{"), "does not parse"),
        (lambda folder: (folder / MANIFEST).write_text("[]"), "no format_version"),
        (lambda folder: edit_manifest(folder, cases=[]), "edited after training"),
        (lambda folder: edit_manifest(folder, format_version=2), "format version 2, newer"),
    ],
)
def test_a_damaged_or_newer_checkpoint_is_refused_by_name(saved, damage, cause):
    damage(saved)
    with pytest.raises(InvalidCheckpoint, match=cause) as refusal:
        load_checkpoint(*find_checkpoints(saved.parent))
    assert str(saved) in str(refusal.value)


def test_a_checkpoint_is_replaced_only_when_asked(saved):
    other = Checkpoint.untrained(load_recipe("creatinine-additive"))
    with pytest.raises(InvalidCheckpoint, match="--force"):
        save_checkpoint(other, saved)
    save_checkpoint(other, saved, replace=True)
    assert load_checkpoint(saved).name == "creatinine-additive"
    assert list(saved.parent.iterdir()) == [saved]


def test_other_files_are_never_replaced(checkpoint, saved):
    (saved / "report.html").write_text("kept")
    for folder in (saved, saved.parent):
        with pytest.raises(InvalidCheckpoint):
            save_checkpoint(checkpoint, folder, replace=True)
    assert (saved / "report.html").read_text() == "kept"


def test_a_failed_write_leaves_nothing(checkpoint, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "rename", full_disk)
    with pytest.raises(InvalidCheckpoint, match="No space"):
        save_checkpoint(checkpoint, tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_a_destination_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InvalidCheckpoint, match="not a writable folder"):
        require_free(tmp_path / "file" / "models" / "site", replace=False)


def test_a_failed_replacement_leaves_the_old_checkpoint(checkpoint, tmp_path, monkeypatch):
    path, rename, calls = tmp_path / "site", Path.rename, []
    save_checkpoint(checkpoint, path)

    def fail_second(source, target):
        calls.append(source)
        if len(calls) == 2:
            raise OSError("the disk is gone")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_second)
    with pytest.raises(InvalidCheckpoint, match="cannot be written"):
        save_checkpoint(checkpoint, path, replace=True)
    assert load_checkpoint(path).sha256 == checkpoint.sha256
