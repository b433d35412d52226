"""Requests of stated sizes, filled with the results of real or simulated stays."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from tests.builders import KIDNEY, STOP, body, result, treatment

DEFAULT_COHORT = Path(__file__).parents[2] / "shared/data/tidy/mimic-iv-demo"
MIN_RESULTS = 12


@dataclass(frozen=True)
class Size:
    results: int = 30
    sessions: int = 4
    plans: int = 2
    horizon_hours: float = 72
    step_hours: float = 1
    all_signals: bool = False


def long_stays(cohort: Path | None):
    """The stays that have every signal and enough creatinine results."""
    with TemporaryDirectory() as folder:
        if cohort is None:
            cohort = Path(folder) / "ward"
            simulate(Settings(stays=100, seed=0), counterfactuals=False).write(cohort)
        return [
            stay
            for stay in read_cohort(cohort, KIDNEY)
            if set(stay.history.series) == set(KIDNEY.signals)
            and len(stay.history.series["creatinine"]) >= MIN_RESULTS
        ]


def request_of(stay, size: Size):
    """Few stays are just this size, so each series is resampled to it, and sessions are added."""
    series = stay.history.series
    as_of_h = series["creatinine"].hours[:30][-1]
    measurements = _resampled(series, "creatinine", as_of_h, size.results)
    options = {"horizon_hours": size.horizon_hours, "step_hours": size.step_hours}
    if size.all_signals:
        for name in ("bun", "potassium", "bicarbonate"):
            measurements += _resampled(series, name, as_of_h, size.results)
        hours, urine = np.arange(1 - 14 * 24, 1), series["urine_output"]
        rates = np.interp(hours + as_of_h, urine.hours, urine.values).round()
        measurements += [
            result(hour, rate, "urine_output")
            for hour, rate in zip(hours.tolist(), rates.tolist(), strict=True)
        ]
        options["signals"] = list(KIDNEY.signals)
    sessions = [treatment("ihd", -24 - 48 * n, -20 - 48 * n) for n in range(size.sessions)]
    plans = [STOP, *map(_session_plan, range(size.plans - 1))]
    person = stay.history.patient
    patient = {"id": stay.patient_id, "age_years": person.age_years, "weight_kg": person.weight_kg}
    return body(measurements, sessions, patient=patient, plans=plans, **options)


def _resampled(series, name, as_of_h, count):
    """`count` results with the spacing and the course of the stay's own, up to `as_of_h`."""
    own = series[name].between(-np.inf, max(as_of_h, series[name].hours[0]))
    places = np.linspace(len(own) - 1, 0, count), np.arange(len(own))
    hours = np.minimum(np.interp(*places, own.hours) - as_of_h, 0).round(2)
    values = np.interp(*places, own.values).round(2)
    return [result(*pair, name) for pair in zip(hours.tolist(), values.tolist(), strict=True)]


def _session_plan(n):
    session = {"kind": "ihd", "start_hours": 2 * n, "duration_hours": 4}
    return {"name": f"session at {2 * n} h", "treatments": [session]}
