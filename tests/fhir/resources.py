"""Synthetic FHIR resources, timed like `tests.builders`, and the reading of them."""

from itertools import count

from renalcast.fhir.request import parse_bundle_request, read_bundle
from renalcast.forecasts.intake import read_request
from tests.builders import AS_OF, KIDNEY, RISE, at

LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
UCUM, PCS = "http://unitsofmeasure.org", "http://www.cms.gov/Medicare/Coding/ICD10"
CPT, MIMIC = "http://www.ama-assn.org/go/cpt", "http://mimic.mit.edu/fhir/mimic/CodeSystem/"
IHD, CRRT, PD, SLED = "233575001", "714749008", "71192002", "698074000"
POTASSIUM, URINE, WEIGHT = "2823-3", "9187-6", "29463-7"

_numbers = count()


def coded(code, system=LOINC, **more):
    return {"coding": [{"system": system, "code": code, **more}]}


def resource(resource_type, **fields):
    """A field that is None is left out."""
    subject = {"reference": "Patient/a17"}
    fields = {"id": f"r{next(_numbers)}", "subject": subject, **fields}
    return {"resourceType": resource_type} | {k: v for k, v in fields.items() if v is not None}


def patient(**fields):
    usual = {"id": "a17", "subject": None, "gender": "male", "birthDate": "1961-07-14"}
    return resource("Patient", **usual | fields)


def observation(hour, value, loinc="2160-0", unit="mg/dL", **fields):
    usual = {
        "status": "final",
        "code": coded(loinc),
        "effectiveDateTime": None if hour is None else at(hour),
        "valueQuantity": None if value is None else {"value": value, "system": UCUM, "code": unit},
    }
    return resource("Observation", **usual | fields)


def creatinines(values=RISE, every=12, **fields):
    first = -every * (len(values) - 1)
    return [observation(first + every * n, value, **fields) for n, value in enumerate(values)]


def period(start, end=None):
    return {"start": at(start)} | ({} if end is None else {"end": at(end)})


def procedure(snomed, start=None, end=None, **fields):
    usual = {
        "status": "in-progress" if start is not None and end is None else "completed",
        "code": coded(snomed, SNOMED),
        "performedPeriod": None if start is None else period(start, end),
    }
    return resource("Procedure", **usual | fields)


def esrd(**fields):
    return resource("Condition", code=coded("46177005", SNOMED), **fields)


def order(snomed=IHD, **fields):
    return resource("ServiceRequest", **{"status": "draft", "code": coded(snomed, SNOMED)} | fields)


def bundle(*resources, **fields):
    """An argument may be a resource or a whole entry."""
    entries = [{"resource": each} if "resourceType" in each else each for each in resources]
    return {"resourceType": "Bundle", "type": "collection", "entry": entries, **fields}


def read(*resources, codes=None, **options):
    """Also checks that the native route accepts whatever the reader made."""
    body = {"bundle": bundle(*resources), "as_of": at(0), "no_dialysis": True, **options}
    reading = read_bundle(parse_bundle_request(body), KIDNEY, codes)
    read_request(reading.request, KIDNEY)
    return reading


def hour_of(time):
    return None if time is None else (time - AS_OF).total_seconds() / 3600


def series(reading, signal="creatinine"):
    measurements = reading.request.history.measurements
    return sorted(
        (hour_of(each.time), each.value) for each in measurements if each.signal == signal
    )


def runs(reading):
    return [(t.kind, hour_of(t.start), hour_of(t.end)) for t in reading.request.history.treatments]


def reasons(reading):
    return {each["path"]: each["reason"] for each in reading.ignored}


def warned(reading):
    return {each["code"] for each in reading.warnings}
