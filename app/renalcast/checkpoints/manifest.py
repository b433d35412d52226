"""What a checkpoint says of itself. It holds no time or path, so a fit can be repeated exactly."""

from pydantic import BaseModel, ConfigDict

from renalcast.checkpoints.recipe import Recipe

FORMAT_VERSION = 1


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class CohortUsed(Entry):
    name: str
    fingerprint: str
    stays: int
    stays_trained_on: int
    stays_held_out: int
    treated_stays_trained_on: int
    # Stays that were not used, by reason.
    left_out: dict[str, int] = {}
    # With `held_out_share`, tells again which people were held out.
    seed: int
    held_out_share: float
    # Digests of a few of the stays trained on, by which another export of them is recognised.
    marks: tuple[str, ...] = ()


class TrainingRun(Entry):
    seed: int
    steps: int
    best_step: int
    # The objective on held-out people, before and after. Higher is better.
    held_out_before: float | None
    held_out_after: float | None
    # The SHA-256 of the checkpoint that this one was adapted from.
    adapted_from: str | None = None


class CaseResult(Entry):
    name: str
    passed: bool
    findings: tuple[str, ...]


class Manifest(Entry):
    format_version: int = FORMAT_VERSION
    recipe: Recipe
    # Every cohort behind the parameters, those of earlier checkpoints included.
    data: tuple[CohortUsed, ...] = ()
    training: TrainingRun | None = None
    cases: tuple[CaseResult, ...] = ()
