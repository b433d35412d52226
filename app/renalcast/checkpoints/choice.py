"""Which of several checkpoints a request's `model` field means."""

from collections.abc import Sequence
from pathlib import Path

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.store import WEIGHTS
from renalcast.errors import InvalidRequest

DEFAULT_MODEL = "kidney"


def full_name(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.name}@{checkpoint.version}"


def choose_checkpoint(checkpoints: Sequence[Checkpoint], model: str | None) -> Checkpoint:
    """`model` is `name@version`, `name` for the last of that name, or None for the default."""
    if model is None:
        names = {checkpoint.name for checkpoint in checkpoints}
        model = names.pop() if len(names) == 1 else DEFAULT_MODEL
    matches = [each for each in checkpoints if model in (each.name, full_name(each))]
    if not matches:
        loaded = ", ".join(sorted(map(full_name, checkpoints)))
        raise InvalidRequest("model", f"give the name or name@version of one of: {loaded}.")
    return matches[-1]


def oldest_first(paths: Sequence[Path]) -> list[Path]:
    """Versions are hashes and have no order, so checkpoints go by when their files were written."""
    return sorted(paths, key=_written_ns)


def _written_ns(path: Path) -> int:
    weights = path / WEIGHTS
    return weights.stat().st_mtime_ns if weights.exists() else 0
