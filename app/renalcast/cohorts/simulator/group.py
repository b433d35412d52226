"""A group of patients run side by side: what happened to them, and what would have."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from renalcast.clinical.history import Floats, Treatment
from renalcast.cohorts.simulator.chart import Chart
from renalcast.cohorts.simulator.clock import FIRST_H, HOURS, LONGEST_STAY_H, STEP_H, step_at
from renalcast.cohorts.simulator.doctors import Doctors
from renalcast.cohorts.simulator.patients import Flags, draw_illness, draw_patients
from renalcast.cohorts.simulator.physiology import (
    CREATININE,
    CRRT,
    KINDS,
    SIGNAL_UNITS,
    Bodies,
    Dialysis,
    Indices,
    prescribed_clearance,
)
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.tables import CohortTables

GROUP_SIZE = 1000


class Group:
    """Stays `number * GROUP_SIZE` onwards. Histories are indexed by step first, patient last."""

    def __init__(self, settings: Settings, number: int) -> None:
        first = number * GROUP_SIZE
        count = min(GROUP_SIZE, settings.stays - first)
        rng, self.spare_rng = np.random.default_rng([settings.seed, number]).spawn(2)
        self.settings = settings
        self.ids = pl.Series([patient_id(settings, first + row) for row in range(count)])
        self.patients = draw_patients(settings.profile, count, rng)
        self.illness = draw_illness(settings.profile, self.patients, rng)
        chart, doctors = Chart(self.patients, settings, rng), Doctors(self.patients, settings, rng)
        self._run(chart, doctors)
        self.tables = CohortTables(
            self._patient_table(rng.random(count) < 0.6),
            chart.measurements(self.ids),
            doctors.treatments(self.ids),
        )

    def _run(self, chart: Chart, doctors: Doctors) -> None:
        bodies = Bodies(self.patients, self.illness, np.arange(len(self.patients)))
        state = bodies.at_rest()
        states, given, intensities, charted = [], [], [], []
        for step in range(step_at(LONGEST_STAY_H) + 1):
            hour = float(HOURS[step])
            doctors.decide(step, chart.latest, self.illness.hidden[step])
            states.append(state)
            given.append(doctors.dialysis(hour))
            intensities.append(doctors.last_intensity.copy())
            charted.append(chart.latest[CREATININE].copy())
            state = bodies.advance(state, step, given[-1])
            chart.observe(step, states[-1], state, doctors.running(hour))
        self._states, self._last_intensity = np.array(states), np.array(intensities)
        # (n_steps, 2, n_patients): session and CRRT clearance.
        self.given = np.array(given)
        self.charted_creatinine = np.array(charted)

    def _patient_table(self, baseline_known: Flags) -> pl.DataFrame:
        patients = self.patients
        known = baseline_known & ~patients.esrd
        return pl.DataFrame(
            {
                "patient_id": self.ids,
                "person_id": self.ids,
                "age_years": patients.age_years.astype(int),
                "sex": np.where(patients.female, "female", "male"),
                "weight_kg": patients.weight_kg,
                "esrd": patients.esrd,
                "untimed_dialysis": np.zeros(len(patients), bool),
                "baseline_creatinine_mg_dl": np.where(
                    known, patients.baseline_mg_dl.round(1), np.nan
                ),
            },
            nan_to_null=True,
        )

    def what_if(
        self, rows: Indices, at_h: Floats, plans: Sequence[Sequence[Treatment]], hours: Floats
    ) -> Floats:
        """True signals `hours` after `at_h` under each row's plan: (n_signals, n_rows, n_hours)."""
        first_step = ((at_h - FIRST_H) // STEP_H).astype(np.intp)
        late_h = at_h - HOURS[first_step]
        position = (late_h[:, None] + hours) / STEP_H
        given = self._clearances(rows, first_step, late_h, plans, int(position.max(initial=0)) + 1)
        bodies = Bodies(self.patients, self.illness, rows)
        state = self._states[first_step, :, rows].T.copy()
        path = np.empty((len(given) + 1, len(SIGNAL_UNITS), len(rows)))
        path[0] = state[: len(SIGNAL_UNITS)]
        for ahead, (session, crrt) in enumerate(given):
            state = bodies.advance(state, first_step + ahead, Dialysis(session, crrt))
            path[ahead + 1] = state[: len(SIGNAL_UNITS)]
        earlier, column = position.astype(np.intp), np.arange(len(rows))[:, None]
        before, after = path[earlier, :, column], path[earlier + 1, :, column]
        return np.moveaxis(before + (position - earlier)[..., None] * (after - before), -1, 0)

    def _clearances(
        self,
        rows: Indices,
        first_step: Indices,
        late_h: Floats,
        plans: Sequence[Sequence[Treatment]],
        steps: int,
    ) -> Floats:
        """Mean session and CRRT clearance in each step ahead: (steps, 2, n_rows)."""
        given = np.zeros((len(rows), 2, steps))
        edges_h = STEP_H * np.arange(steps + 1)
        for column, (row, plan) in enumerate(zip(rows, plans, strict=True)):
            for run in plan:
                kind = KINDS.index(run.kind)
                intensity = run.intensity or self._last_intensity[first_step[column], kind, row]
                clearance = prescribed_clearance(
                    np.asarray(kind), np.asarray(intensity), self.patients.weight_kg[row]
                )
                covered_h = np.diff((edges_h - late_h[column]).clip(max(run.start_h, 0), run.end_h))
                given[column, int(kind == CRRT)] += clearance * covered_h / STEP_H
        # The part of the first step that lies before the decision is as it was.
        given[:, :, 0] += self.given[first_step, :, rows] * late_h[:, None] / STEP_H
        return np.ascontiguousarray(given.T)


def patient_id(settings: Settings, index: int) -> str:
    return f"{settings.ward}-{settings.seed}-{index:06d}"
