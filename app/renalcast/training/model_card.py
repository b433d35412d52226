"""The model card that training writes beside a checkpoint."""

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.evaluation.tables import as_text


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
            f"| {as_text(cohort.name)} | {cohort.stays} | {cohort.stays_trained_on} "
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
                f"On held-out people the objective went from {run.held_out_before:.3f} "
                f"to {run.held_out_after:.3f}."
            )
    lines += ["", "## Treatment seen", "", *_treatment_seen(checkpoint)]
    lines += ["", "## Bedside cases", ""]
    for case in manifest.cases:
        verdict = "Passed" if case.passed else "**FAILED**"
        lines.append(f"- {verdict}: {as_text(case.name)}")
        lines += [f"  - {as_text(finding)}" for finding in case.findings]
    if not manifest.cases:
        lines.append("The recipe has none.")
    return "\n".join(lines) + "\n"


def _treatment_seen(checkpoint: Checkpoint) -> list[str]:
    experience, slopes = checkpoint.experience, checkpoint.effect_slopes
    lines = [
        f"Of {experience.stays[0]:,.0f} training stays from sources that record treatment, "
        f"{experience.treated_stays:,} were treated. Usual care is "
        + (
            "offered as a plan." if experience.knows_usual_care else "not offered: that is too few."
        ),
        "",
        "| Kind | Stays | Change in its effect under hidden confounding of strength 0.1 |",
        "| --- | ---: | ---: |",
    ]
    kinds = checkpoint.recipe.vocabulary.treatments
    for (name, kind), count in zip(kinds.items(), experience.treated, strict=True):
        change = f"{slopes[name] / 10:+.1%}" if slopes else "not refitted"
        lines.append(f"| {as_text(kind.label)} | {count:,.0f} | {change} |")
    return lines
