"""An evaluation's figures as a section of a checkpoint's model card."""

import re
from pathlib import Path

from renalcast.checkpoints.store import CARD
from renalcast.errors import InvalidCheckpoint
from renalcast.evaluation import findings, tables
from renalcast.evaluation.results import Evaluation, ModelScores
from renalcast.evaluation.tables import as_text


def card_section(evaluation: Evaluation, model: ModelScores) -> str:
    cohort = evaluation.cohort
    shown = [tables.headline(model), tables.other_signals(model)]
    shown += tables.counterfactual_tables(model)
    method = (
        f"{tables.extent(model)}, by `renalcast evaluate` with seed {evaluation.seed}, on data "
        f"with fingerprint `{cohort.fingerprint[:12]}`. Ranges are 95% intervals over people."
    )
    blocks = [
        _heading(evaluation),
        " ".join([method, *map(as_text, evaluation.notes)]),
        "\n".join(
            f"- {as_text(line)}" for line in findings.summary(model) + findings.concerns(model)
        ),
        *(f"{as_text(table.title)}:\n\n{table.markdown()}" for table in shown if table.rows),
    ]
    return "\n\n".join(blocks) + "\n"


def update_card(folder: Path, evaluation: Evaluation, model: ModelScores) -> None:
    """Replace this cohort's section, or add it at the end. The rest of the card is untouched."""
    path, section = folder / CARD, card_section(evaluation, model)
    earlier = re.compile(rf"^{re.escape(_heading(evaluation))}\n.*?(?=\n^##? |\Z)", re.M | re.S)
    try:
        card = path.read_text("utf-8") if path.exists() else ""
        card, replaced = earlier.subn(lambda _: section, card, count=1)
        if not replaced:
            card = f"{card.rstrip()}\n\n{section}".lstrip()
        # A server may be reading the card.
        draft = path.with_name(f".{CARD}.draft")
        draft.write_text(card, "utf-8")
        draft.replace(path)
    except OSError as error:
        raise InvalidCheckpoint(f"cannot update {path}: {error.strerror}") from None


def _heading(evaluation: Evaluation) -> str:
    return f"## Measured on {as_text(evaluation.cohort.name)}"
