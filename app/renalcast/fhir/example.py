"""A made-up patient on CRRT, as the explorer's examples of a Bundle and of a hook call."""

from datetime import UTC, datetime, timedelta

from renalcast.fhir.elements import Resource

_AS_OF = datetime(2026, 3, 4, 8, tzinfo=UTC)
_CREATININE_MG_DL = (3.6, 4.3, 5.0, 3.6, 2.7, 2.1, 1.8)
_SUBJECT = {"reference": "Patient/a17"}


def _hours_ago(hours: int) -> str:
    return (_AS_OF - timedelta(hours=hours)).isoformat()


def _bundle(bundle_type: str, resources: list[Resource]) -> Resource:
    entries = [{"resource": resource} for resource in resources]
    return {"resourceType": "Bundle", "type": bundle_type, "entry": entries}


_PATIENT = {"resourceType": "Patient", "id": "a17", "gender": "male", "birthDate": "1961-07-14"}
_LABS = [
    {
        "resourceType": "Observation",
        "id": f"creatinine-{number}",
        "status": "final",
        "code": {"coding": [{"system": "http://loinc.org", "code": "2160-0"}]},
        "subject": _SUBJECT,
        "effectiveDateTime": _hours_ago(74 - 12 * number),
        "valueQuantity": {"value": value, "system": "http://unitsofmeasure.org", "code": "mg/dL"},
    }
    for number, value in enumerate(_CREATININE_MG_DL)
]
_CRRT = {
    "resourceType": "Procedure",
    "id": "crrt-1",
    "status": "in-progress",
    "code": {"coding": [{"system": "http://snomed.info/sct", "code": "714749008"}]},
    "subject": _SUBJECT,
    "performedPeriod": {"start": _hours_ago(49)},
}

EXAMPLE_BUNDLE_REQUEST: Resource = {
    "as_of": _hours_ago(0),
    "at_hours": [0, 24, 48, 72],
    "bundle": _bundle("collection", [_PATIENT, _CRRT, *_LABS]),
}
EXAMPLE_HOOK_CALL: Resource = {
    "hook": "patient-view",
    "hookInstance": "5f0c1d52-7a0e-4c57-9d4b-2f6f3a8e1b90",
    "context": {"userId": "Practitioner/1", "patientId": "a17"},
    "extension": {"as_of": _hours_ago(0)},
    "prefetch": {
        "patient": _PATIENT,
        "labs": _bundle("searchset", _LABS),
        "dialysis": _bundle("searchset", [_CRRT]),
    },
}
