"""Published bundles, which keep their own licences and so are not part of this repository."""

import json
from pathlib import Path

import polars as pl
import pytest

from renalcast.errors import InvalidRequest
from renalcast.fhir.bulk import import_bulk
from renalcast.forecasts.service import forecast
from tests.builders import KIDNEY
from tests.fhir.resources import bundle, read, series, warned

SHARED = Path(__file__).parents[3] / "shared"
pytestmark = pytest.mark.skipif(not (SHARED / "fhir").is_dir(), reason="../shared/fhir is absent")


def sample(name):
    found = json.loads((SHARED / "fhir" / f"{name}.json").read_bytes())
    return found if found["resourceType"] == "Bundle" else bundle(found)


def tidy(table):
    return pl.read_csv(next((SHARED / "data/tidy/mimic-iv-demo").glob(f"{table}.csv*")))


@pytest.mark.parametrize("person", [10007818, 10039708])
def test_mimic_gives_the_creatinine_series_of_the_tidy_tables(person, tmp_path):
    lines = [json.dumps(entry["resource"]) for entry in sample(f"mimic-demo-{person}")["entry"]]
    (export := tmp_path / "all.ndjson").write_text("\n".join(lines))
    imported = import_bulk(export, KIDNEY)[0].measurements.filter(signal="creatinine")
    found = [stay.sort("time_h") for stay in imported.partition_by("patient_id")]
    admissions = tidy("patients").filter(person_id=person).select("patient_id")
    expected = tidy("measurements").filter(signal="creatinine").join(admissions, "patient_id")
    for stay in expected.sort("time_h").partition_by("patient_id"):
        # A clock change during a stay moves FHIR's zoned times by an hour against the tables'.
        assert any(
            each["value"].to_list() == stay["value"].to_list()
            and (each["time_h"] - stay["time_h"]).abs().max() < 1.01
            for each in found
        )


@pytest.mark.parametrize(
    ("name", "as_of", "creatinines", "runs"),
    [
        ("mimic-demo-10007818", "2146-07-12T23:00:00-04:00", 58, 7),
        ("mimic-demo-10039708", "2140-02-04T12:00:00-05:00", 42, 6),
        ("synthea-dialysis", "2020-03-28T09:00:00+01:00", 37, 8),
        ("hl7-bundle-lab-panel", "2015-08-17T00:00:00Z", 1, 0),
        ("uscore-observation-creatinine", "2005-07-06T12:00:00Z", 1, 0),
    ],
)
def test_each_sample_with_a_creatinine_forecasts(checkpoint, name, as_of, creatinines, runs):
    reading = read(bundle=sample(name), as_of=as_of, no_dialysis=not runs)
    assert (len(series(reading)), len(reading.request.history.treatments)) == (creatinines, runs)
    assert ("day-only-date" in warned(reading)) == name.startswith("uscore")
    assert forecast(checkpoint, reading.request)["plans"]


def test_a_crrt_run_missing_from_the_chart_is_not_taken_for_recovery(checkpoint):
    as_of = "2140-02-08T06:19:00-05:00"
    reading = read(bundle=sample("mimic-demo-10039708"), as_of=as_of, no_dialysis=False)
    answer = reading.amend(forecast(checkpoint, reading.request))
    assert reading.request.patient.esrd is None
    assert "unrecorded-dialysis" in {warning["code"] for warning in answer["warnings"]}
    assert "cannot be judged" in answer["assessment"]["questions"][0]["answer"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hl7-observation-creatinine-local-code", "not in the code table"),
        ("hl7-observation-egfr-comparator", "eGFR"),
        ("hl7-observation-absent-value", "no usable creatinine"),
    ],
)
def test_each_other_sample_is_refused_with_its_cause(name, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(bundle=sample(name))
