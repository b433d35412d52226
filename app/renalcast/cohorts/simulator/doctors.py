"""Doctors who treat the sickest, judged from the chart, and who are not predictable."""

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit

from renalcast.clinical.history import Floats
from renalcast.cohorts.simulator.clock import FIRST_H, HOURS, LONGEST_STAY_H, step_at
from renalcast.cohorts.simulator.patients import Flags, Patients
from renalcast.cohorts.simulator.physiology import (
    CRRT,
    IHD,
    KINDS,
    USUAL_INTENSITY,
    Dialysis,
    Indices,
    prescribed_clearance,
)
from renalcast.cohorts.simulator.settings import Settings

_MOST_STARTS_PER_H = 0.1
_MOST_STOPS_PER_H = 0.05
_CLOTS_PER_H = 0.012
_REST_AFTER_SESSION_H = 18.0
_REST_AFTER_CRRT_H = 6.0
_THRICE_WEEKLY_H = (0, 48, 96)


class Doctors:
    """They decide once an hour, on the half hour. Chances are drawn beforehand, as the chart's."""

    def __init__(self, patients: Patients, settings: Settings, rng: Generator) -> None:
        count, ward = len(patients), settings.profile
        self._patients, self._settings = patients, settings
        self._chance = rng.random((step_at(LONGEST_STAY_H) // 2 + 1, 4, count), dtype=np.float32)
        self._usual_kind = rng.random(count)
        self._week_starts_h = rng.integers(0, 168, count)
        flow = ward.blood_flow_ml_min
        usual = np.array([[flow], [flow * 2 / 3], [ward.effluent_ml_kg_h]])
        self._usual_intensity = usual * rng.lognormal(0, 0.17, (len(KINDS), count)).clip(0.6, 1.5)
        self._kind = np.full(count, IHD)
        self._clearance_l_h = np.zeros(count)
        self._ends_h = np.full(count, -np.inf)
        self._resumes_h = np.full(count, np.inf)
        self._starts: list[tuple[Indices, Indices, Floats, Floats]] = []
        self._stops: list[tuple[Indices, Floats]] = []
        # (n_kinds, n_patients): the latest prescription, which a plan inherits.
        self.last_intensity = np.tile(USUAL_INTENSITY[:, None], count)

    def running(self, hour: float) -> Flags:
        return self._ends_h > hour

    def dialysis(self, hour: float) -> Dialysis:
        clearance = self._clearance_l_h * self.running(hour)
        return Dialysis(clearance * (self._kind != CRRT), clearance * (self._kind == CRRT))

    def decide(self, step: int, latest: Floats, hidden: Floats) -> None:
        """Start and stop treatments at the beginning of `step`, given the chart's `latest`."""
        if step % 2 == 0:
            return
        hour, patients = float(HOURS[step]), self._patients
        act, clot, choice, length = self._chance[step // 2].astype(float)
        keenness = self._settings.eagerness * np.exp(self._settings.confounding * hidden)
        # Exponential, so it is under a hazard with the chance of an event within the hour.
        wait_h = -np.log1p(-act)
        present = (hour > 0) & (hour < patients.stay_h)

        on_crrt = np.isinf(self._ends_h) & self.running(hour)
        stopped = on_crrt & (wait_h * keenness < self._stop_hazard(latest))
        clotted = on_crrt & ~stopped & (clot < _CLOTS_PER_H)
        self._stop(np.flatnonzero(stopped | clotted), hour)
        self._resumes_h[clotted] = hour + 1 + np.floor(4 * length[clotted])

        resumed = present & (self._resumes_h == hour)
        self._resumes_h[resumed] = np.inf
        rest_h = np.where(self._kind == CRRT, _REST_AFTER_CRRT_H, _REST_AFTER_SESSION_H)
        free = hour >= self._ends_h + rest_h
        needed = present & free & (wait_h < keenness * self._start_hazard(latest))
        # In ESRD the schedule runs before admission too, and one session in twelve is missed.
        due = np.isin((hour - 0.5 - self._week_starts_h) % 168, _THRICE_WEEKLY_H) & (clot > 1 / 12)
        scheduled = patients.esrd & due & free & (hour < patients.stay_h)
        rows = np.flatnonzero(needed | scheduled | resumed)
        kind = np.where(resumed, CRRT, np.where(patients.esrd, IHD, self._choose_kind(choice)))
        self._start(rows, kind[rows], hour, length[rows])

    def _start_hazard(self, latest: Floats) -> Floats:
        creatinine, urea, potassium, bicarbonate, urine = latest
        need = (
            3.0 * np.log(creatinine / 5)
            + 1.6 * (potassium - 5.2).clip(0)
            + 0.25 * (18 - bicarbonate).clip(0)
            + 0.02 * (urea - 70).clip(0)
            + 1.8 * np.exp(-urine / 0.3)
            + 1.0 * (self._ends_h > FIRST_H)
            - np.where(self._patients.esrd, 9.0, 2.8)
        )
        return np.asarray(_MOST_STARTS_PER_H * expit(need))

    def _stop_hazard(self, latest: Floats) -> Floats:
        creatinine, _, potassium, _, urine = latest
        ready = 4 * urine.clip(max=1) - 1.5 * np.log(creatinine / 2) - (potassium - 5).clip(0) - 2
        return np.asarray(_MOST_STOPS_PER_H * expit(ready))

    def _choose_kind(self, choice: Floats) -> Indices:
        """Mostly the kind that suits this patient, and now and then another."""
        draw = np.where(choice < 0.25, 4 * choice, self._usual_kind)
        return np.cumsum(self._settings.profile.kind_shares[:-1]).searchsorted(draw)

    def _start(self, rows: Indices, kind: Indices, hour: float, length: Floats) -> None:
        step_size = np.where(kind == CRRT, 1, 10)
        intensity = (self._usual_intensity[kind, rows] / step_size).round() * step_size
        session_h = np.where(kind == IHD, 3 + np.floor(4 * length) / 2, 6 + np.floor(5 * length))
        self._kind[rows] = kind
        self._ends_h[rows] = np.where(kind == CRRT, np.inf, hour + session_h)
        weight_kg = self._patients.weight_kg[rows]
        self._clearance_l_h[rows] = prescribed_clearance(kind, intensity, weight_kg)
        self.last_intensity[kind, rows] = intensity
        self._starts.append((rows, kind, np.full(len(rows), hour), intensity))
        sessions = rows[kind != CRRT]
        self._stops.append((sessions, self._ends_h[sessions]))

    def _stop(self, rows: Indices, hour: float) -> None:
        self._ends_h[rows] = hour
        self._stops.append((rows, self._ends_h[rows]))

    def treatments(self, ids: pl.Series) -> pl.DataFrame:
        """Every run, those before admission included. One still running ends at discharge."""
        self._stop(np.flatnonzero(np.isposinf(self._ends_h)), LONGEST_STAY_H)
        row, kind, start_h, intensity = map(np.concatenate, zip(*self._starts, strict=True))
        stopped_row, end_h = map(np.concatenate, zip(*self._stops, strict=True))
        # A patient's runs never overlap, so their starts and ends pair up in order.
        order = np.lexsort((start_h, row))
        row, kind, start_h, intensity = row[order], kind[order], start_h[order], intensity[order]
        return pl.DataFrame(
            {
                "patient_id": ids.gather(row),
                "kind": pl.Series(KINDS).gather(kind),
                "start_h": start_h,
                "end_h": end_h[np.lexsort((end_h, stopped_row))].clip(
                    max=self._patients.stay_h[row]
                ),
                "timing": pl.Series(["recorded"] * len(row), dtype=pl.String),
                "effluent_ml_kg_h": np.where(kind == CRRT, intensity, np.nan),
                "blood_flow_ml_min": np.where(kind == CRRT, np.nan, intensity),
            },
            nan_to_null=True,
        )
