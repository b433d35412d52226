import gzip
import json

import pytest

from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.write import write_cohort
from renalcast.errors import InvalidCohort
from renalcast.fhir.bulk import import_bulk
from tests.builders import KIDNEY
from tests.fhir.resources import (
    CRRT,
    IHD,
    URINE,
    WEIGHT,
    bundle,
    esrd,
    observation,
    patient,
    period,
    procedure,
    resource,
)

OTHER = {"reference": "Patient/b2"}


def lines(*resources):
    return "".join(json.dumps(each) + "\r\n\r\n" for each in resources).encode("utf-8-sig")


def test_an_export_becomes_a_cohort_with_counts_of_what_was_left_out(tmp_path):
    (export := tmp_path / "export").mkdir()
    observations = [
        observation(-106, 1.0),
        observation(-50, 265.26, unit="umol/L"),
        observation(None, 80, URINE, "mL", effectivePeriod=period(-52, -50)),
        observation(-99, 70, WEIGHT, "kg"),
        observation(-40, 9.0, id="wrong"),
        observation(-30, 9.0, id="deleted"),
        observation(-20, 80, "2161-8"),
        observation(-20, 80, "8867-4"),
        observation(2000, 1.2),
        observation(-10, 4.0, subject=OTHER),
    ]
    files = {
        "Observation.ndjson.gz": gzip.compress(lines(*observations), mtime=0),
        "0.NDJSON": lines(observation(-40, 9.0, id="wrong", status="corrected", subject=OTHER)),
        "deleted.ndjson": lines(
            bundle({"request": {"method": "DELETE", "url": "Observation/deleted"}})
        ),
        "Patient.ndjson": lines(patient(), esrd(onsetDateTime="2020", subject=OTHER)),
        "Encounter.ndjson": lines(
            resource("Encounter", id="icu", period=period(-60, 0)),
            resource("Encounter", id="ward", period=period(-100, 0)),
        ),
        "Procedure.ndjson": lines(
            procedure(CRRT, -48, -24), procedure(IHD, performedDateTime="2026-03-03", subject=OTHER)
        ),
    }
    for name, content in files.items():
        (export / name).write_bytes(content)

    tables, tally = import_bulk(export, KIDNEY)
    write_cohort(tables, tmp_path / "cohort")
    cohort = read_cohort(tmp_path / "cohort", KIDNEY)

    assert [(stay.patient_id, stay.person_id, stay.untimed_dialysis) for stay in cohort] == [
        ("a17", "a17", False),
        ("b2", "b2", True),
        ("ward", "a17", False),
    ]
    ward = cohort.stay("ward").history
    assert ward.series["creatinine"].hours.tolist() == [-6, 50]
    assert ward.series["creatinine"].values.tolist() == pytest.approx([1, 3])
    assert ward.series["urine_output"].values.tolist() == [40]
    assert [(run.kind, run.start_h, run.end_h) for run in ward.treatments] == [("crrt", 52, 76)]
    assert (ward.patient.age_years, ward.patient.weight_kg) == (64, 70)
    assert cohort.stay("b2").history.patient.esrd
    assert tally.kept["creatinine results"] == 5
    assert tally.left_out == {
        "Observation: it is unrelated to the kidneys": 1,
        "Observation: it was deleted": 1,
        "Observation: it was measured in urine or another fluid, not in blood": 1,
        "Observation: a later version of it is in the record": 1,
        "Procedure: it has no exact times": 1,
    }


def test_an_export_without_procedures_does_not_claim_that_no_one_was_dialysed(tmp_path):
    (export := tmp_path / "Observation.ndjson").write_bytes(lines(observation(0, 2.0)))
    tables, tally = import_bulk(export, KIDNEY)
    assert tables.patients["untimed_dialysis"].to_list() == [None]
    assert "no Procedures" in tally.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ndjson", lines(patient()) + b'{"resourceType": "Proc', "a.ndjson, line 3"),
        (
            "a.ndjson.gz",
            gzip.compress(lines(patient()), mtime=0)[:-9],
            "a.ndjson.gz: cannot be read",
        ),
        ("a.ndjson", lines(resource("OperationOutcome", issue=[{"severity": "error"}])), "error"),
        ("a.ndjson", lines(observation(0, 80, "2161-8")), "no usable creatinine.*urine"),
        ("a.csv", b"", "no .ndjson"),
    ],
)
def test_a_damaged_export_is_refused_by_file_and_line(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidCohort, match=cause):
        import_bulk(tmp_path, KIDNEY)


@pytest.mark.parametrize(
    ("snomed", "untimed", "runs"), [(IHD, True, []), (CRRT, False, [("crrt", 52, 100)])]
)
def test_only_continuous_dialysis_left_open_runs_until_discharge(tmp_path, snomed, untimed, runs):
    stay = resource("Encounter", id="ward", period=period(-100, 0))
    export = tmp_path / "export.ndjson"
    export.write_bytes(lines(stay, observation(-46, 4.0), procedure(snomed, -48)))
    write_cohort(import_bulk(export, KIDNEY)[0], tmp_path / "cohort")
    [ward] = read_cohort(tmp_path / "cohort", KIDNEY)
    assert ward.untimed_dialysis is untimed
    assert [(run.kind, run.start_h, run.end_h) for run in ward.history.treatments] == runs
