"""Synthetic requests as JSON-ready dicts. Times are hours from `AS_OF`."""

import tomllib
from datetime import UTC, datetime, timedelta

from renalcast.bundled import RECIPES_DIR
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.forecasts.intake import read_request
from renalcast.forecasts.request import parse_request

AS_OF = datetime(2026, 3, 4, 8, tzinfo=UTC)
KIDNEY = Vocabulary(**tomllib.loads((RECIPES_DIR / "kidney.toml").read_text())["vocabulary"])
RISE = [1.5, 2.2, 2.9, 3.6, 4.3, 5.0]

STOP = {"name": "stop", "treatments": []}
CONTINUE = {
    "name": "continue",
    "treatments": [{"kind": "crrt", "start_hours": 0, "duration_hours": None}],
}
SESSION = {
    "name": "session",
    "treatments": [{"kind": "ihd", "start_hours": 0, "duration_hours": 4}],
}


def at(hour):
    return (AS_OF + timedelta(hours=hour)).isoformat()


def result(hour, value, signal="creatinine", unit=None, **more):
    unit = unit or KIDNEY.signals[signal].unit
    return {"time": at(hour), "signal": signal, "value": value, "unit": unit, **more}


def results(values, signal="creatinine", *, every=12, last=0, unit=None):
    """Evenly spaced results, the final one at hour `last`."""
    first = last - every * (len(values) - 1)
    return [result(first + every * n, value, signal, unit) for n, value in enumerate(values)]


def urine(ml_per_hour, first=-24, last=0, *, every=1):
    """Volumes, each with its start, that chart a steady rate from `first` to `last`."""
    return [
        result(start + every, ml_per_hour * every, "urine_output", "mL", start=at(start))
        for start in range(first, last, every)
    ]


def treatment(kind, start, end=None, **more):
    return {"kind": kind, "start": at(start), "end": None if end is None else at(end), **more}


def body(measurements=None, treatments=(), *, known_since=None, **fields):
    """A request; by default an 80 kg patient whose creatinine is rising without dialysis."""
    history = {
        "measurements": results(RISE) if measurements is None else list(measurements),
        "treatments": list(treatments),
    }
    if known_since is not None:
        history["treatments_known_since"] = at(known_since)
    patient = {"id": "a17", "age_years": 64, "sex": "male", "weight_kg": 80}
    return {"patient": patient, "as_of": at(0), "history": history, **fields}


def on_crrt(more_measurements=(), **fields):
    """The rise, then three days of CRRT that is still running: stop against continue."""
    measurements = [*results([*RISE, 3.6, 2.7, 2.1, 1.8, 1.6, 1.5]), *more_measurements]
    return body(measurements, [treatment("crrt", -72)], **{"plans": [STOP, CONTINUE], **fields})


def typical(**fields):
    """30 results, 4 sessions, 2 plans and 73 points."""
    hours = range(-177, 0, 6)
    # Each session ends 44 h before the next begins; creatinine climbs in between.
    measurements = [result(hour, round(2.6 + 0.06 * ((hour + 20) % 48), 2)) for hour in hours]
    sessions = [treatment("ihd", start, start + 4) for start in (-168, -120, -72, -24)]
    return body(measurements, sessions, **{"plans": [STOP, SESSION], **fields})


def case_of(request, vocabulary=KIDNEY):
    return read_request(parse_request(request), vocabulary)


def history_of(*measurements_and_treatments, **fields):
    return case_of(body(*measurements_and_treatments, **fields)).history
