"""The request that the API explorer offers: a synthetic patient on CRRT, stop against continue."""

from typing import Any

_CREATININE_MG_DL = {
    "2026-03-01T06:30:00Z": 2.2,
    "2026-03-01T18:00:00Z": 3.1,
    "2026-03-02T05:00:00Z": 3.9,
    "2026-03-02T13:00:00Z": 4.5,
    "2026-03-03T05:00:00Z": 3.2,
    "2026-03-03T17:00:00Z": 2.7,
    "2026-03-04T05:10:00Z": 2.4,
}
_URINE_ML = [
    ("2026-03-03T07:00:00Z", "2026-03-03T19:00:00Z", 110),
    ("2026-03-03T19:00:00Z", "2026-03-04T07:00:00Z", 140),
]

EXAMPLE_REQUEST: dict[str, Any] = {
    "patient": {
        "id": "example",
        "age_years": 64,
        "sex": "male",
        "weight_kg": 82,
        "esrd": False,
        "baseline_creatinine": {"value": 1.0, "unit": "mg/dL"},
    },
    "as_of": "2026-03-04T08:00:00Z",
    "history": {
        "measurements": [
            {"time": time, "signal": "creatinine", "value": value, "unit": "mg/dL"}
            for time, value in _CREATININE_MG_DL.items()
        ]
        + [
            {"start": start, "time": end, "signal": "urine_output", "value": value, "unit": "mL"}
            for start, end, value in _URINE_ML
        ],
        "treatments": [
            {"kind": "crrt", "start": "2026-03-02T14:00:00Z", "end": None, "effluent_ml_kg_h": 25}
        ],
    },
    "plans": [
        {"name": "stop", "treatments": []},
        {
            "name": "continue",
            "treatments": [{"kind": "crrt", "start_hours": 0, "duration_hours": None}],
        },
    ],
    "horizon_hours": 72,
    "step_hours": 6,
    "thresholds": [{"signal": "creatinine", "above": 4.0, "unit": "mg/dL"}],
}
