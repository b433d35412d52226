"""Checkpoints on disk: `manifest.json`, `weights.safetensors` and `MODEL_CARD.md` in a folder."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import Tensor

from renalcast.bundled import MODELS_DIR
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.manifest import FORMAT_VERSION, Manifest
from renalcast.checkpoints.recipe import first_fault
from renalcast.errors import InvalidCheckpoint
from renalcast.staging import staged_folder

MANIFEST, WEIGHTS, CARD = "manifest.json", "weights.safetensors", "MODEL_CARD.md"


def find_checkpoints(folder: Path | None) -> list[Path]:
    """`folder` if it is a checkpoint, else those directly in it. None means the shipped ones."""
    folder = folder or MODELS_DIR
    if _is_checkpoint(folder):
        return [folder]
    if not folder.is_dir():
        raise InvalidCheckpoint(f"{folder} is not a folder")
    # Hidden folders are checkpoints still being written.
    found = [path for path in sorted(folder.glob("[!.]*")) if _is_checkpoint(path)]
    if not found:
        raise InvalidCheckpoint(f"{folder} holds no checkpoint; `renalcast train` makes one")
    return found


def folder_or_shipped(given: Path) -> Path:
    """`given`, unless nothing is there and it is a shipped model's name."""
    shipped = {Path(path.name): path for path in find_checkpoints(None)}
    return given if given.exists() else shipped.get(given, given)


def load_checkpoints(folder: Path | None) -> list[Checkpoint]:
    return [load_checkpoint(path) for path in find_checkpoints(folder)]


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        stated = json.loads((path / MANIFEST).read_bytes())
        _require_known_format(stated, str(path))
        weights = (path / WEIGHTS).read_bytes()
        card = (path / CARD).read_text("utf-8") if (path / CARD).exists() else ""
    except OSError as error:
        raise InvalidCheckpoint(f"checkpoint {path} cannot be read: {error}") from None
    except ValueError as error:
        raise _damaged(str(path), f"{MANIFEST} or {CARD} does not parse ({error})") from None
    if hashlib.sha256(weights).hexdigest() != stated.pop("sha256", None):
        raise _damaged(str(path), f"{WEIGHTS} does not have the SHA-256 in {MANIFEST}")
    checkpoint = checkpoint_from_weights(weights, card=card, path=path)
    if stated != _embedded_manifest(weights):
        raise _damaged(str(path), f"{MANIFEST} was edited after training")
    return checkpoint


def checkpoint_from_weights(weights: bytes, card: str = "", path: Path | None = None) -> Checkpoint:
    """The weights alone are enough, as they embed the manifest."""
    name = str(path or hashlib.sha256(weights).hexdigest())
    parameter_sets: dict[str, dict[str, Tensor]] = {}
    try:
        for key, value in safetensors.torch.load(weights).items():
            set_name, _, parameter = key.partition("/")
            if not value.isfinite().all():
                raise _damaged(name, f"{key} is not finite")
            parameter_sets.setdefault(set_name, {})[parameter] = value
        stated = _embedded_manifest(weights)
        _require_known_format(stated, name)
        manifest = Manifest.model_validate(stated)
        checkpoint = Checkpoint(manifest, parameter_sets, weights=weights, card=card, path=path)
        _ = checkpoint.sampler
    except ValidationError as error:
        raise _damaged(name, first_fault(error)) from None
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise _damaged(name, f"{WEIGHTS} does not hold its recipe's model ({error!r})") from None
    return checkpoint


def require_free(path: Path, *, replace: bool) -> None:
    """Refuse a destination that holds anything but a checkpoint that may be replaced."""
    home = next((folder for folder in path.absolute().parents if folder.exists()), path)
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise InvalidCheckpoint(f"{path} cannot be written, as {home} is not a writable folder")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not _is_checkpoint(path):
        raise InvalidCheckpoint(f"{path} exists and is not a checkpoint; choose another folder")
    if not replace:
        raise InvalidCheckpoint(f"{path} already holds a checkpoint; --force replaces it")
    if others := {entry.name for entry in path.iterdir()} - {MANIFEST, WEIGHTS, CARD}:
        raise InvalidCheckpoint(f"{path} also holds {min(others)}, which replacing it would lose")


def save_checkpoint(checkpoint: Checkpoint, path: Path, *, replace: bool = False) -> None:
    """The checkpoint appears whole or not at all."""
    path = path.resolve()
    require_free(path, replace=replace)
    stated = {"sha256": checkpoint.sha256, **_embedded_manifest(checkpoint.weights)}
    try:
        with staged_folder(path, replace=replace) as staging:
            (staging / MANIFEST).write_bytes(json.dumps(stated, indent=1).encode() + b"\n")
            (staging / WEIGHTS).write_bytes(checkpoint.weights)
            (staging / CARD).write_bytes(checkpoint.card.encode())
    except OSError as error:
        raise InvalidCheckpoint(f"checkpoint {path} cannot be written: {error}") from None


def _is_checkpoint(path: Path) -> bool:
    return (path / MANIFEST).exists() or (path / WEIGHTS).exists()


def _embedded_manifest(weights: bytes) -> dict[str, Any]:
    # The library reads metadata from files only. The format is a length, then a JSON header.
    header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
    return dict(json.loads(header["__metadata__"]["manifest"]))


def _require_known_format(stated: Any, name: str) -> None:
    version = stated.get("format_version") if isinstance(stated, dict) else None
    if not isinstance(version, int):
        raise _damaged(name, f"{MANIFEST} has no format_version")
    if version > FORMAT_VERSION:
        raise InvalidCheckpoint(
            f"checkpoint {name} has format version {version}, newer than the {FORMAT_VERSION} "
            "that this renalcast reads; upgrade renalcast"
        )


def _damaged(name: str, why: str) -> InvalidCheckpoint:
    return InvalidCheckpoint(f"checkpoint {name} is damaged: {why}")
