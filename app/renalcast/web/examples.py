"""The made-up patients that the page opens on. Hours count from their `as_of`."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from renalcast.clinical.vocabulary import Vocabulary

Json = dict[str, Any]

_AS_OF = datetime(2026, 3, 4, 8, tzinfo=UTC)
_LAB_UNITS = {"creatinine": "mg/dL", "bun": "mg/dL", "potassium": "mmol/L", "bicarbonate": "mmol/L"}
_INTENSITIES = {"crrt": {"effluent_ml_kg_h": 25}, "ihd": {"blood_flow_ml_min": 300}}
_SHIFT_H = 8


@dataclass(frozen=True)
class Example:
    title: str
    patient: Json
    # Each row: the hour, then a value for each of `_LAB_UNITS`.
    labs: list[tuple[float, float, float, float, float]]
    # A volume for each shift, the last of which ends now.
    urine_ml: list[int]
    # Each run: its kind, start and end.
    dialysis: list[tuple[str, float, float | None]]
    plans: dict[str, list[Json]]

    def suits(self, vocabulary: Vocabulary) -> bool:
        kinds = {kind for kind, _, _ in self.dialysis}
        kinds |= {run["kind"] for runs in self.plans.values() for run in runs}
        return vocabulary.main_signal == "creatinine" and kinds <= vocabulary.treatments.keys()

    def request(self, vocabulary: Vocabulary) -> Json:
        results = [result for result in self._results() if result["signal"] in vocabulary.signals]
        runs = [
            {"kind": kind, "start": _at(start_h), "end": None if end_h is None else _at(end_h)}
            | _INTENSITIES[kind]
            for kind, start_h, end_h in self.dialysis
        ]
        return {
            "patient": self.patient,
            "as_of": _at(0),
            "history": {"measurements": results, "treatments": runs},
            "plans": [{"name": name, "treatments": runs} for name, runs in self.plans.items()],
            "signals": list(dict.fromkeys(result["signal"] for result in results)),
            "what_if": True,
        }

    def _results(self) -> list[Json]:
        rows = [
            (hour, signal, value, unit)
            for hour, *values in self.labs
            for (signal, unit), value in zip(_LAB_UNITS.items(), values, strict=True)
        ]
        results = [
            {"time": _at(hour), "signal": signal, "value": value, "unit": unit}
            for hour, signal, value, unit in rows
        ]
        for back, volume in enumerate(reversed(self.urine_ml)):
            span = {"start": _at(-(back + 1) * _SHIFT_H), "time": _at(-back * _SHIFT_H)}
            results.append({**span, "signal": "urine_output", "value": volume, "unit": "mL"})
        return sorted(results, key=lambda result: str(result["time"]))


def _at(hour: float) -> str:
    return (_AS_OF + timedelta(hours=hour)).isoformat()


def _patient(age_years: int, sex: str, weight_kg: int, baseline_mg_dl: float) -> Json:
    baseline = {"value": baseline_mg_dl, "unit": "mg/dL"}
    return {
        "age_years": age_years,
        "sex": sex,
        "weight_kg": weight_kg,
        "esrd": False,
        "baseline_creatinine": baseline,
    }


def _sessions(start_h: float, every_h: float) -> list[Json]:
    return [
        {"kind": "ihd", "start_hours": start_h, "duration_hours": 4, "repeat_every_hours": every_h}
    ]


_CRRT: list[Json] = [{"kind": "crrt", "start_hours": 0, "duration_hours": None}]

EXAMPLES = {
    "crrt-dependent": Example(
        "On CRRT and dependent",
        _patient(64, "male", 82, 1.0),
        labs=[
            (-122, 1.6, 31, 4.3, 22),
            (-110, 2.3, 42, 4.6, 21),
            (-98, 2.9, 54, 4.9, 19),
            (-86, 3.7, 66, 5.3, 18),
            (-74, 4.3, 79, 5.7, 16),
            (-62, 3.5, 66, 5.0, 18),
            (-50, 2.7, 53, 4.6, 20),
            (-38, 2.2, 44, 4.4, 22),
            (-26, 1.9, 39, 4.2, 22),
            (-14, 1.8, 36, 4.3, 23),
            (-2, 1.7, 34, 4.2, 23),
        ],
        urine_ml=[260, 190, 130, 90, 70, 50, 40, 30, 35, 25, 30, 20, 30, 25, 30],
        dialysis=[("crrt", -71, None)],
        plans={"Stop CRRT": [], "Continue CRRT": _CRRT},
    ),
    "crrt-recovering": Example(
        "On CRRT and recovering",
        _patient(52, "female", 70, 0.8),
        labs=[
            (-122, 1.7, 33, 4.5, 21),
            (-110, 2.3, 45, 4.8, 19),
            (-98, 3.0, 58, 5.3, 18),
            (-86, 3.6, 70, 5.8, 16),
            (-74, 2.8, 57, 5.0, 18),
            (-62, 2.1, 44, 4.5, 21),
            (-50, 1.6, 34, 4.2, 22),
            (-38, 1.2, 26, 4.0, 24),
            (-26, 0.9, 20, 3.9, 24),
            (-14, 0.8, 16, 3.8, 25),
            (-2, 0.7, 14, 3.9, 25),
        ],
        urine_ml=[170, 110, 80, 60, 50, 70, 110, 180, 290, 420, 560, 690, 780, 840, 880],
        dialysis=[("crrt", -83, None)],
        plans={"Stop CRRT": [], "Continue CRRT": _CRRT},
    ),
    "rising": Example(
        "Rising, not yet dialysed",
        _patient(71, "male", 78, 1.1),
        labs=[
            (-74, 1.2, 24, 4.1, 24),
            (-62, 1.5, 31, 4.3, 23),
            (-50, 2.1, 42, 4.6, 22),
            (-38, 2.8, 53, 4.8, 20),
            (-26, 3.4, 65, 5.1, 19),
            (-14, 4.1, 77, 5.3, 18),
            (-2, 4.7, 88, 5.6, 17),
        ],
        urine_ml=[420, 330, 240, 190, 150, 120, 100, 90, 80],
        dialysis=[],
        plans={"Wait": [], "Daily sessions": _sessions(4, 24), "Start CRRT": _CRRT},
    ),
    "thrice-weekly": Example(
        "On thrice-weekly sessions",
        {"age_years": 58, "sex": "female", "weight_kg": 68, "esrd": True},
        labs=[
            (-167, 8.1, 62, 5.1, 21),
            (-161, 3.7, 24, 3.7, 26),
            (-143, 5.9, 42, 4.4, 24),
            (-119, 7.9, 60, 5.0, 22),
            (-113, 3.6, 23, 3.6, 26),
            (-95, 5.8, 41, 4.3, 24),
            (-71, 7.8, 59, 4.9, 22),
            (-47, 9.6, 76, 5.5, 20),
            (-41, 4.4, 29, 3.8, 25),
            (-23, 6.5, 47, 4.5, 23),
            (-1, 8.3, 63, 5.1, 21),
        ],
        urine_ml=[],
        dialysis=[("ihd", -166, -162), ("ihd", -118, -114), ("ihd", -46, -42)],
        plans={"Keep the schedule": _sessions(2, 48), "Skip today": _sessions(50, 48)},
    ),
}
