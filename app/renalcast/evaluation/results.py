"""What an evaluation found. It names no patient, and `--json` prints it as it stands."""

from dataclasses import dataclass

from renalcast.evaluation.assumptions import Assumptions
from renalcast.evaluation.cells import Cell


@dataclass(frozen=True, slots=True)
class CohortScored:
    name: str
    fingerprint: str
    stays: int
    held_out_only: bool
    stays_left_out: dict[str, int]
    left_out_on_reading: dict[str, int]


@dataclass(frozen=True, slots=True)
class ModelScores:
    name: str
    version: str
    sha256: str
    main_signal: str
    units: dict[str, str]
    stays: int
    people: int
    forecasts: int
    # Forecasts that the model would not make, by reason.
    refused: dict[str, int]
    # Under the treatment that was given.
    accuracy: list[Cell]
    # While treatment did not change, weighted by the inverse of the chance of that.
    weighted: list[Cell]
    assumptions: Assumptions
    # For a simulated cohort: outcomes under plans that were not followed, and their differences.
    counterfactuals: list[Cell]
    effects: list[Cell]


@dataclass(frozen=True, slots=True)
class Evaluation:
    cohort: CohortScored
    seed: int
    horizon_hours: float
    notes: list[str]
    models: list[ModelScores]
    # With two models: the second's errors over the first's.
    comparison: list[Cell]
