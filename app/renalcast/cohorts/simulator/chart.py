"""What gets measured and written down. The doctors see this and nothing else."""

import numpy as np
import polars as pl
from numpy.random import Generator

from renalcast.clinical.history import Floats
from renalcast.cohorts.simulator.clock import HOURS, LONGEST_STAY_H, STEP_H, step_at
from renalcast.cohorts.simulator.patients import Flags, Patients
from renalcast.cohorts.simulator.physiology import CREATININE, SIGNAL_UNITS, URINE, Indices
from renalcast.cohorts.simulator.settings import Settings

_STEPS = step_at(LONGEST_STAY_H) + 1
_NORMAL_BLOOD = np.array([[0.9], [16.0], [4.1], [25.0]])
_LOWEST_REPORTED = np.array([[0.1], [2.0], [1.5], [4.0], [0.0]])
_MISLABELLED_SHARE = 0.003
# The chance that a tube reports each blood signal, and that a blood gas does.
_IN_PANEL = np.array([[0.98], [0.92], [0.96], [0.9]])
_IN_BLOOD_GAS = np.array([[0.0], [0.0], [0.9], [0.6]])


def assay(true: Floats, noise: Floats, settings: Settings) -> Floats:
    """Results as reported, given draws of `assay_noise`. Each array is (n_signals, n_results)."""
    ward = settings.profile
    log_sd = np.array([[ward.creatinine_noise], [0.04], [0.04], [0.04], [0.2]])
    per_unit = np.array([[10**ward.creatinine_decimals], [1], [10], [1], [1]])
    result = true * np.exp(log_sd * noise)
    result[CREATININE] *= 1 + settings.assay_shift
    return np.asarray(np.maximum((result * per_unit).round() / per_unit, _LOWEST_REPORTED))


def assay_noise(shape: tuple[int, ...], rng: Generator) -> Floats:
    """Heavy-tailed, with about unit variance."""
    return (0.8 * rng.standard_t(5, shape)).clip(-10, 10)


class Chart:
    """Chances are drawn for every step beforehand, so that treatment never shifts the noise."""

    def __init__(self, patients: Patients, settings: Settings, rng: Generator) -> None:
        count = len(patients)
        self._settings, self._patients = settings, patients
        self._noise = assay_noise((_STEPS, len(SIGNAL_UNITS), count), rng)
        self._chance = rng.random((_STEPS, 8, count), dtype=np.float32)
        self._round_step = rng.integers(0, 48, count)
        hourly = rng.random(count) < settings.profile.hourly_urine_share
        self._urine_every = np.where(hourly, 2, rng.choice([8, 16, 24], count))
        # Urine goes uncharted for whole half days.
        self._urine_charted = rng.random((_STEPS // 24 + 1, count)) > 0.08
        self._urine_charted &= rng.random(count) > np.where(patients.esrd, 0.5, 0.05)
        self._collected_ml = np.zeros(count)
        self._entries: list[tuple[Indices, Indices, Floats, Floats, Floats]] = []
        # The latest result of each blood signal, and urine in mL/kg/h over the last hours.
        self.latest = np.vstack([np.tile(_NORMAL_BLOOD, count), np.full(count, 0.7)])

    def observe(self, step: int, before: Floats, after: Floats, on_dialysis: Flags) -> None:
        """Chart what was drawn and collected during `step`."""
        if HOURS[step] < 0:
            return
        present = HOURS[step + 1] <= self._patients.stay_h
        self._draw_blood(step, before, after, present, on_dialysis)
        self._collect_urine(step, after[URINE], present)

    def _draw_blood(
        self, step: int, before: Floats, after: Floats, present: Flags, on_dialysis: Flags
    ) -> None:
        panel_chance, gas_chance, moment, label_chance = self._chance[step, :4]
        worry = (self.latest[CREATININE] > 2).astype(float) + on_dialysis
        routine = (HOURS[step] == 0) | ((step % 48 == self._round_step) & (gas_chance > 0.05))
        panel = routine | (panel_chance < STEP_H * (0.015 + 0.035 * worry))
        drawn = np.flatnonzero(present & (panel | (gas_chance < STEP_H * 0.02 * (1 + worry))))
        moment = moment[drawn].astype(float).clip(0.05, 0.95)
        true = before[:5, drawn] + moment * (after[:5, drawn] - before[:5, drawn])
        true[:URINE, label_chance[drawn] < _MISLABELLED_SHARE] = _NORMAL_BLOOD
        results = assay(true, self._noise[step][:, drawn], self._settings)
        offered = np.where(panel[drawn], _IN_PANEL, _IN_BLOOD_GAS)
        signal, tube = np.nonzero((self._chance[step][4:, drawn] < offered) | (HOURS[step] == 0))
        hours = (HOURS[step] + STEP_H * moment[tube]).round(2)
        self.latest[signal, drawn[tube]] = results[signal, tube]
        self._entries.append((drawn[tube], signal, hours, results[signal, tube], hours * np.nan))

    def _collect_urine(self, step: int, urine_ml_h: Floats, present: Flags) -> None:
        self._collected_ml += STEP_H * urine_ml_h
        emptied = (step + 1 - step_at(0)) % self._urine_every == 0
        rows = np.flatnonzero(emptied & present & self._urine_charted[step // 24])
        span_h = STEP_H * self._urine_every[rows]
        misread = np.exp(0.2 / span_h**0.5 * self._noise[step, URINE, rows])
        volume_ml = np.minimum(self._collected_ml[rows] * misread, 1500 * span_h)
        volume_ml = np.where(volume_ml < 30, volume_ml.round(), (volume_ml / 5).round() * 5)
        self._collected_ml[emptied] = 0
        rate = volume_ml / span_h / self._patients.weight_kg[rows]
        self.latest[URINE, rows] += (1 - np.exp(-span_h / 6)) * (rate - self.latest[URINE, rows])
        hours = np.full(len(rows), HOURS[step + 1])
        self._entries.append((rows, np.full(len(rows), URINE), hours, volume_ml, hours - span_h))

    def measurements(self, ids: pl.Series) -> pl.DataFrame:
        row, signal, time_h, value, start_h = map(np.concatenate, zip(*self._entries, strict=True))
        order = np.lexsort((signal, time_h, row))
        units = [unit.removesuffix("/h") for unit in SIGNAL_UNITS.values()]
        return pl.DataFrame(
            {
                "patient_id": ids.gather(row[order]),
                "time_h": time_h[order],
                "signal": pl.Series(list(SIGNAL_UNITS)).gather(signal[order]),
                "value": value[order],
                "unit": pl.Series(units).gather(signal[order]),
                "start_h": pl.Series(start_h[order], nan_to_null=True),
            }
        )
