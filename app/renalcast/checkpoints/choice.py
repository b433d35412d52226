"""Which of several checkpoints a request's `model` field means."""

import re
from collections.abc import Sequence

from renalcast.checkpoints.store import Checkpoint
from renalcast.errors import InvalidRequest

DEFAULT_MODEL = "kidney"


def full_name(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.name}@{checkpoint.version}"


def choose_checkpoint(checkpoints: Sequence[Checkpoint], model: str | None) -> Checkpoint:
    """`model` is `name@version`, or `name` for its highest version, or None for the default."""
    if model is None:
        names = {checkpoint.name for checkpoint in checkpoints}
        model = names.pop() if len(names) == 1 else DEFAULT_MODEL
    matches = [each for each in checkpoints if model in (each.name, full_name(each))]
    if not matches:
        loaded = ", ".join(sorted(map(full_name, checkpoints)))
        raise InvalidRequest("model", f"give the name or name@version of one of: {loaded}.")
    return matches[0] if len(matches) == 1 else max(matches, key=_version_order)


def _version_order(checkpoint: Checkpoint) -> list[str]:
    """Digits compare as numbers, so that 1.10 follows 1.9."""
    return [
        part.zfill(20) if part.isdigit() else part
        for part in re.split(r"(\d+)", checkpoint.version)
    ]
