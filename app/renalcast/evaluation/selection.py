"""Who is scored, and from which moments."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.manifest import CohortUsed
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.marks import mark_of
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.usable import is_held_out, reason_to_leave_out, trusted_until_h
from renalcast.evaluation.targets import Origin, drawn_by_lot, origin_hours

People = Literal["unseen", "held-out", "all"]
TRAINED_ON = "of a person in the training share"


@dataclass(frozen=True)
class Subject:
    """A checkpoint, and the cohort as read in its vocabulary."""

    checkpoint: Checkpoint
    cohort: Cohort

    @cached_property
    def trainings(self) -> list[CohortUsed]:
        """The checkpoint's training cohorts that this one is, or shares stays with."""
        marks = {mark_of(stay, self.checkpoint.recipe.vocabulary) for stay in self.cohort}
        return [
            used
            for used in self.checkpoint.manifest.data
            if used.fingerprint == self.cohort.fingerprint or marks.intersection(used.marks)
        ]


@dataclass(frozen=True, slots=True)
class Selection:
    # The stays that may be scored, and the hour up to which each is trusted.
    trusted_until_h: dict[str, float]
    moments: list[tuple[str, float]]
    left_out: Counter[str]
    held_out_only: bool
    notes: list[str]

    def origins(self, cohort: Cohort) -> list[Origin]:
        return [
            Origin(cohort.stay(stay_id), hour, self.trusted_until_h[stay_id])
            for stay_id, hour in self.moments
        ]


def select(subjects: Sequence[Subject], people: People, limit: int, seed: int) -> Selection:
    """The same moments for every checkpoint, in people whom none of them was trained on."""
    splits = [used for subject in subjects for used in _splits(subject, people)]
    recipes = [subject.checkpoint.recipe for subject in subjects]
    trusted, moments, left_out = {}, [], Counter[str]()
    for stay in subjects[0].cohort:
        reasons = (reason_to_leave_out(stay, recipe) for recipe in recipes)
        if reason := next(filter(None, reasons), None) or _trained_on(stay, splits):
            left_out[reason] += 1
            continue
        trusted[stay.patient_id] = min(trusted_until_h(stay, recipe) for recipe in recipes)
        hours = origin_hours(stay, recipes[0].vocabulary, trusted[stay.patient_id])
        moments += [(stay.patient_id, hour) for hour in hours]
        if not hours:
            left_out["no later result to forecast"] += 1
    notes = [note for subject in subjects if (note := _note(subject, people))]
    if len(moments) > limit:
        notes.append(
            f"{limit:,} of {len(moments):,} possible forecasts were drawn by lot; "
            "--max-forecasts takes more."
        )
    drawn = [moments[position] for position in drawn_by_lot(len(moments), limit, seed)]
    return Selection(trusted, drawn, left_out, bool(splits), notes)


def _splits(subject: Subject, people: People) -> Sequence[CohortUsed]:
    if people == "all":
        return []
    return subject.trainings or (subject.checkpoint.manifest.data if people == "held-out" else [])


def _trained_on(stay: Stay, splits: Sequence[CohortUsed]) -> str | None:
    held_out = all(is_held_out(stay.person_id, used.seed, used.held_out_share) for used in splits)
    return None if held_out else TRAINED_ON


def _note(subject: Subject, people: People) -> str | None:
    model = f"{subject.checkpoint.name} {subject.checkpoint.version}"
    if not subject.trainings:
        if people == "held-out":
            return f"Only people in the share that {model} held out are scored."
        return None
    trained = f"{model} was trained on stays of this cohort"
    if people == "all":
        return f"{trained}, and everyone is scored, so these figures may flatter it."
    return f"{trained}, so only the people it held out are scored; --people all scores everyone."
