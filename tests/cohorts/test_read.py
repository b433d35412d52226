import re
import tomllib

import polars as pl
import pytest

from renalcast.clinical.history import Patient, Treatment
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.read import read_cohort
from renalcast.errors import InvalidCohort
from tests.builders import KIDNEY
from tests.cohorts.folders import (
    HEADER,
    MEASUREMENTS,
    PATIENTS,
    TREATMENTS,
    cohort_folder,
    read,
    write_files,
)


def test_a_stay_holds_its_own_rows(tmp_path):
    cohort = read(tmp_path)
    stay = cohort.stay("a")
    assert [each.patient_id for each in cohort] == ["a", "b"]
    assert stay.history.patient == Patient(age_years=64, sex="male", weight_kg=80)
    assert stay.history.series["creatinine"].hours.tolist() == [1.5, 300]
    assert stay.history.series["creatinine"].values.tolist() == [2.4, 3.1]
    assert stay.history.treatments == (Treatment("ihd", 10, 14),)
    assert (stay.person_id, stay.untimed_dialysis, stay.history.admitted_h) == ("a", False, 0)
    assert list(cohort[-1].history.series) == ["creatinine"]
    assert cohort[1:][0].history.treatments == ()


def test_a_stay_cannot_change_the_cohort(tmp_path):
    with pytest.raises(ValueError, match="read-only"):
        read(tmp_path)[0].history.series["creatinine"].values[0] = 9


def test_optional_columns_are_read(tmp_path):
    patients = (
        "patient_id,person_id,untimed_dialysis,baseline_creatinine_mg_dl,covariate_SOFA\n"
        "a,p,,1.1,7\nb,p,TRUE,,\n"
    )
    treatments = (
        "patient_id,kind,start_h,end_h,timing,effluent_ml_kg_h,blood_flow_ml_min\n"
        "a,ihd,50,54,imputed,,250\na,CRRT,10,40,,30,180\n"
    )
    a, b = read(tmp_path, patients=patients, treatments=treatments)
    assert (a.untimed_dialysis, b.untimed_dialysis) == (None, True)
    assert a.history.patient == Patient(baseline_creatinine_mg_dl=1.1, covariates={"SOFA": 7})
    assert b.history.patient.covariates == {}
    assert a.history.treatments == (Treatment("crrt", 10, 40, 30), Treatment("ihd", 50, 54, 250))
    assert (a.uncertain_from_h, b.uncertain_from_h) == (50, None)


def test_units_are_converted_and_urine_becomes_rates(tmp_path):
    measurements = """patient_id,time_h,signal,value,unit,start_h
a,1,creatinine,176.84,µmol/L,
a,2,urine_output,500,mL,
a,4,urine_output,0.1,L,
a,12,urine_output,0.5,mL/kg/h,10
b,12,urine_output,0.5,mL/kg/h,10
"""
    cohort = read(tmp_path, measurements=measurements)
    series = cohort[0].history.series
    assert series["creatinine"].values == pytest.approx([2])
    assert series["urine_output"].starts_h.tolist() == [2, 10]
    assert series["urine_output"].values == pytest.approx([50, 40])
    assert cohort.tally.kept["urine_output"] == 2
    assert cohort.tally.left_out["urine_output: per kg, and the weight is unknown"] == 1


def test_every_row_is_kept_or_counted(tmp_path):
    extra = """a,5,blood group,A+,
a,6,creatinine,210,mg/dL
a,7,creatinine,<0.2,mg/dL
a,8,creatinine,,mg/dL
a,1.5,creatinine,2.4,mg/dL
c,1,creatinine,0.4,mg/dL
"""
    cohort = read(tmp_path, patients=PATIENTS + "c,9,male,30\n", measurements=MEASUREMENTS + extra)
    assert +cohort.tally.kept == {"stays": 2, "creatinine": 3, "potassium": 1, "ihd": 1}
    assert cohort.tally.left_out == {
        "blood group: not a signal of this model": 1,
        "creatinine: outside 0.08 to 50 mg/dL": 1,
        "measurements: only a limit, such as <0.2": 1,
        "measurements: no value": 1,
        "creatinine: a repeat of another row": 1,
        "stays: age under 18": 1,
        "creatinine: of a stay that was left out": 1,
    }


def test_the_fingerprint_follows_content_and_not_format_or_order(tmp_path):
    original = read(tmp_path / "csv")
    (tmp_path / "parquet").mkdir()
    for path in (tmp_path / "csv").iterdir():
        pl.read_csv(path).reverse().write_parquet(tmp_path / "parquet" / f"{path.stem}.parquet")
    assert read_cohort(tmp_path / "parquet", KIDNEY).fingerprint == original.fingerprint
    edits = {
        "patients": PATIENTS.replace("64", "65"),
        "measurements": MEASUREMENTS.replace("2.4", "2.5"),
        "treatments": TREATMENTS.replace("14", "13"),
    }
    for table, text in edits.items():
        assert read(tmp_path / table, **{table: text}).fingerprint != original.fingerprint


def test_tables_without_rows_are_an_empty_history(tmp_path):
    cohort = read(tmp_path, measurements=HEADER, treatments="patient_id,kind,start_h,end_h\n")
    assert [(stay.history.series, stay.history.treatments) for stay in cohort] == [({}, ())] * 2


def test_another_vocabulary_with_instant_doses(tmp_path):
    declared = """
        main_signal = "severity"
        window_hours = 24
        max_result_age_hours = 24
        signals.severity = { unit = "1", plausible = [-10, 10] }
        treatments.dose = { label = "dose", acts_for_hours = 2 }
    """
    cohort_folder(
        tmp_path,
        patients="patient_id\n0\n",
        measurements=HEADER + "0,0.25,severity,-0.4,1\n",
        treatments="patient_id,kind,start_h,end_h\n0,dose,0.25,0.25\n",
    )
    [stay] = read_cohort(tmp_path, Vocabulary.model_validate(tomllib.loads(declared)))
    assert stay.history.series["severity"].values.tolist() == [-0.4]
    assert stay.history.treatments == (Treatment("dose", 0.25, 0.25),)


@pytest.mark.parametrize(
    ("table", "row", "message"),
    [
        ("measurements", "a,9,creatinine,high,mg/dL", "line 6: value 'high' is not a number"),
        ("measurements", "a,9,creatinine,inf,mg/dL", "line 6: value 'inf' is not a number"),
        ("measurements", "a,1772344800,bun,9,mg/dL", "line 6: time_h '1772344800' is over a"),
        ("measurements", "a,,creatinine,1,mg/dL", "line 6: time_h is empty"),
        ("measurements", "a,9,creatinine,1,g", "line 6: unit 'g' must be one of mg/dL"),
        ("measurements", "a,9,creatinine,1,", "line 6: unit must be one of mg/dL"),
        ("measurements", "z,9,creatinine,1,mg/dL", "line 6: patient_id 'z' is not in patients.csv"),
        ("measurements", ",9,creatinine,1,mg/dL", "line 6: patient_id is empty"),
        ("measurements", "a,9,creatinine,1,2,mg/dL", "line 6: has more cells than the header"),
        ("measurements", '\na,9,note,"two\nlines",\na,9,bun,x,mg/dL', "line 9: value 'x'"),
        ("treatments", "a,plasma,1,2", "line 3: kind 'plasma' is not one of ihd"),
        ("treatments", "a,crrt,5,2", "line 3: kind 'crrt' ends before it starts"),
        ("treatments", "a,crrt,5,", "line 3: end_h is empty"),
        ("treatments", "a,ihd,5,45", "line 3: kind 'ihd' lasts over 12 h"),
        ("patients", "a,50,male,70", "line 4: patient_id 'a' is listed twice"),
        ("patients", "c,50,1,70", "line 4: sex '1' is not female, male"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(tmp_path, table, row, message):
    clean = {"patients": PATIENTS, "measurements": MEASUREMENTS, "treatments": TREATMENTS}
    with pytest.raises(InvalidCohort, match=re.escape(f"{table}.csv, {message}")):
        read(tmp_path, **{table: clean[table] + row + "\n"})


def test_a_signal_in_the_wrong_unit_is_refused_whole(tmp_path):
    rows = "".join(f"a,{level},creatinine,{level},mg/dL\n" for level in range(45, 200, 15))
    with pytest.raises(InvalidCohort, match="most creatinine values are outside"):
        read(tmp_path, measurements=HEADER + rows)


def test_a_missing_treatments_table_is_not_no_dialysis(tmp_path):
    with pytest.raises(InvalidCohort, match="has no treatments table"):
        read(tmp_path, treatments=None)


def test_two_files_for_one_table_are_refused(tmp_path):
    write_files(tmp_path, {"patients.csv.gz": PATIENTS})
    with pytest.raises(InvalidCohort, match="has both"):
        read(tmp_path)


@pytest.mark.parametrize("lost_bytes", [4, 2000])
def test_a_truncated_file_is_refused(tmp_path, lost_bytes):
    rows = "".join(f"a,{hour},creatinine,1.0,mg/dL\n" for hour in range(60_000))
    path = write_files(tmp_path, {"measurements.csv.gz": HEADER + rows}) / "measurements.csv.gz"
    path.write_bytes(path.read_bytes()[:-lost_bytes])
    with pytest.raises(InvalidCohort, match=r"measurements\.csv\.gz: cannot be read"):
        read(tmp_path, measurements=None)


def test_a_mapped_signal_may_have_any_case_but_no_typo(tmp_path):
    results = MEASUREMENTS.replace("potassium", "K")
    cohort = read(tmp_path, 'tests.K = "Potassium"', measurements=results)
    assert cohort.tally.kept["potassium"] == 1
    with pytest.raises(InvalidCohort, match="did you mean potassium"):
        read(tmp_path, 'tests.K = "potasium"', measurements=results)


def test_patients_may_come_in_local_words_and_units(tmp_path):
    patients = "patient_id,sex,esrd,Weight (lb),baseline_creatinine_umol_l\na,W,ja,220,88.42\nb,m\n"
    cohort = read(tmp_path, 'words = { w = "female", ja = "true" }', patients=patients)
    patient = cohort[0].history.patient
    assert (patient.sex, patient.esrd) == ("female", True)
    assert (patient.weight_kg, patient.baseline_creatinine_mg_dl) == pytest.approx((99.79, 1), 1e-4)


def test_baselines_in_the_wrong_unit_are_refused(tmp_path):
    rows = "".join(f"{who},{45 + 10 * n}\n" for n, who in enumerate("abcdefgh"))
    with pytest.raises(InvalidCohort, match="most baseline_creatinine_mg_dl values"):
        read(tmp_path, patients=f"patient_id,baseline_creatinine_mg_dl\n{rows}")
