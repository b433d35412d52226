"""The simulator's front door: a cohort, its counterfactuals, and the truth under any plan."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from renalcast.clinical.history import Floats, Treatment
from renalcast.cohorts.formats import TableFormat
from renalcast.cohorts.simulator.clock import LONGEST_HORIZON_H, LONGEST_STAY_H
from renalcast.cohorts.simulator.decisions import counterfactual_table
from renalcast.cohorts.simulator.group import GROUP_SIZE, Group, patient_id
from renalcast.cohorts.simulator.physiology import KINDS, SIGNAL_UNITS
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.tables import TABLE_NAMES, CohortTables
from renalcast.cohorts.write import write_cohort

_SETTINGS_FILE = "simulation.json"


@dataclass(frozen=True, slots=True)
class Simulation:
    settings: Settings
    tables: CohortTables
    counterfactuals: pl.DataFrame | None

    def write(
        self,
        folder: Path,
        *,
        table_format: TableFormat = TableFormat.CSV_GZ,
        overwrite: bool = False,
    ) -> None:
        truths = self.counterfactuals
        write_cohort(
            self.tables,
            folder,
            table_format=table_format,
            overwrite=overwrite,
            extra_tables=None if truths is None else {"counterfactuals": truths},
            extra_texts={_SETTINGS_FILE: self.settings.model_dump_json(indent=2) + "\n"},
        )


@dataclass(frozen=True, slots=True)
class WhatIf:
    """From `at_h` on, only `treatments` happen. They are timed from `at_h` and do not overlap.

    One without an intensity inherits the patient's last of its kind, or else the usual one.
    """

    patient_id: str
    at_h: float
    treatments: Sequence[Treatment] = ()

    def __post_init__(self) -> None:
        runs = sorted(self.treatments, key=lambda run: run.start_h)
        if not 0 <= self.at_h <= LONGEST_STAY_H:
            raise ValueError(f"at_h must be from 0 to {LONGEST_STAY_H:g}")
        if any(run.kind not in KINDS for run in runs):
            raise ValueError(f"the simulator knows {', '.join(KINDS)}")
        if any(later.start_h < earlier.end_h for earlier, later in pairwise(runs)):
            raise ValueError("treatments must not overlap")


def simulate(
    settings: Settings,
    *,
    counterfactuals: bool = True,
    on_progress: Callable[[int], object] = lambda stays: None,
) -> Simulation:
    """Run the ward. `on_progress` is told each further number of stays that are done."""
    parts, truths = [], []
    for number in range(math.ceil(settings.stays / GROUP_SIZE)):
        group = Group(settings, number)
        parts.append(group.tables)
        if counterfactuals:
            truths.append(counterfactual_table(group))
        on_progress(len(group.patients))
    tables = (pl.concat(getattr(part, name) for part in parts) for name in TABLE_NAMES)
    return Simulation(settings, CohortTables(*tables), pl.concat(truths) if truths else None)


def read_settings(folder: Path) -> Settings:
    """The settings that a simulated cohort was made with."""
    return Settings.model_validate_json((folder / _SETTINGS_FILE).read_bytes())


def truth(
    settings: Settings, questions: Sequence[WhatIf], hours: Sequence[float] | Floats
) -> dict[str, Floats]:
    """Each signal's noiseless value `hours` after each question's moment: (n_questions, n_hours).

    Ask many questions in one call: a thousand cost little more than one.
    """
    ahead_h = np.asarray(hours, dtype=float)
    if not ((ahead_h >= 0) & (ahead_h <= LONGEST_HORIZON_H)).all():
        raise ValueError(f"hours must be from 0 to {LONGEST_HORIZON_H:g}")
    index_of = {patient_id(settings, index): index for index in range(settings.stays)}
    asked: dict[int, list[int]] = defaultdict(list)
    for position, question in enumerate(questions):
        asked[index_of[question.patient_id] // GROUP_SIZE].append(position)
    values = np.empty((len(SIGNAL_UNITS), len(questions), len(ahead_h)))
    for number, positions in asked.items():
        own = [questions[position] for position in positions]
        values[:, positions] = _remembered_group(settings, number).what_if(
            np.array([index_of[question.patient_id] % GROUP_SIZE for question in own]),
            np.array([question.at_h for question in own], dtype=float),
            [question.treatments for question in own],
            ahead_h,
        )
    return dict(zip(SIGNAL_UNITS, values, strict=True))


_remembered_group = lru_cache(maxsize=1)(Group)
