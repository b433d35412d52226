"""The model card that training writes beside a checkpoint."""

import re

from renalcast.checkpoints.checkpoint import Checkpoint


def model_card(checkpoint: Checkpoint) -> str:
    manifest = checkpoint.manifest
    lines = [
        f"# {checkpoint.name} {checkpoint.version}",
        "",
        checkpoint.recipe.description,
        "",
        "Research use only. This model has not been validated for patient care.",
        "",
        "## Data",
        "",
        "| Cohort | Stays | Trained on | Of those, treated | Held out | Left out |",
        "| --- | ---: | ---: | ---: | ---: | --- |",
    ]
    for cohort in manifest.data:
        left_out = "; ".join(f"{count} {reason}" for reason, count in cohort.left_out.items())
        lines.append(
            f"| {_as_text(cohort.name)} | {cohort.stays} | {cohort.stays_trained_on} "
            f"| {cohort.treated_stays_trained_on} | {cohort.stays_held_out} "
            f"| {left_out or 'none'} |"
        )
    lines += ["", "Where few stays were treated, the treatment's effect is the recipe's prior."]
    if run := manifest.training:
        lines += [
            "",
            "## Training",
            "",
            f"Seed {run.seed}; step {run.best_step} of {run.steps} was kept.",
        ]
        if run.adapted_from:
            lines.append(f"Adapted from checkpoint `{run.adapted_from}`.")
        if run.held_out_before is not None:
            lines.append(
                f"On held-out people the log score per result went from {run.held_out_before:.3f} "
                f"to {run.held_out_after:.3f}."
            )
    lines += ["", "## Bedside cases", ""]
    for case in manifest.cases:
        verdict = "Passed" if case.passed else "**FAILED**"
        lines.append(f"- {verdict}: {_as_text(case.name)} ({_as_text('; '.join(case.findings))}).")
    if not manifest.cases:
        lines.append("The recipe has none.")
    return "\n".join(lines) + "\n"


def _as_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#])", r"\\\1", " ".join(text.split()))
