import polars as pl
import pytest

from renalcast.cohorts.importers.eicu import import_eicu
from tests.cohorts.folders import open_data, write_files

VOLUMES = [
    (1, 60, "Output (ml)|Urine", 100),
    (1, 60, "Output (ml)|Nephrostomy", 20),
    (1, 120, "Output (ml)|Urine Count", 1),
    (1, 600, "Dialysis (ml)|Out", 2000),
    *((1, minute, "Output (ml)|Hemofiltration", 250) for minute in (1200, 1260, 1500)),
    (3, 60, "Dialysis (ml)|Out", 2),
    (4, 60, "Intake (ml)|CL Flush: Non-Tunneled dialysis", 10),
]
FILES = {
    "patient.csv.gz": """patientunitstayid,uniquepid,gender,age,admissionweight,unitdischargeoffset
1,002-1,Female,> 89,61.5,6000
2,002-1,Unknown,,0.5,6000
3,002-2,Male,50,,6000
4,002-3,Male,50,,6000
""",
    "lab.csv.gz": """patientunitstayid,labresultoffset,labname,labresult,labresultrevisedoffset
1,-90,creatinine,2.2,40
1,-90,creatinine,9.9,10
1,30,urinary creatinine,40,30
1,30,BUN,,30
""",
    "intakeOutput.csv": "patientunitstayid,intakeoutputoffset,cellpath,cellvaluenumeric\n"
    + "".join(f"{stay},{at},flowsheet|I&O|{path},{ml}\n" for stay, at, path, ml in VOLUMES),
    "treatment.csv": """patientunitstayid,treatmentoffset,treatmentstring
2,60,renal|dialysis|C V V H D
2,120,pulmonary|ventilation
2,120,renal|dialysis|C V V H D
2,300,pulmonary|ventilation
2,600,renal|dialysis|C V V H
4,60,renal|dialysis|insertion of venous catheter for hemodialysis
""",
    "pastHistory.csv": """patientunitstayid,pasthistorypath
1,notes/Renal Failure/renal failure - hemodialysis
4,notes/Renal Failure/renal failure- not currently dialyzed
""",
    "vitalPeriodic.csv": "patientunitstayid,observationoffset,heartrate\n1,5,80\n1,10,90\n",
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return import_eicu(write_files(tmp_path_factory.mktemp("eicu"), FILES))[0]


def test_patients(tables):
    assert tables.patients.drop("patient_id").rows() == [
        ("002-1", 90, "female", 61.5, True, False),
        ("002-1", None, None, None, False, False),
        ("002-2", 50, "male", None, False, True),
        ("002-3", 50, "male", None, False, False),
    ]


def test_only_the_last_revision_and_true_volumes_are_kept(tables):
    assert tables.measurements.select("time_h", "signal", "value").rows() == [
        (-1.5, "creatinine", 2.2),
        (1, "urine_output", 120),
        (1, "heart_rate", 85),
    ]


def test_no_dialysis_time_is_called_recorded(tables):
    assert tables.treatments.drop("effluent_ml_kg_h").rows() == [
        (1, "ihd", 6, 10, "imputed"),
        (1, "crrt", 19, 25, "imputed"),
        (2, "crrt", 1, 5, "problem_list"),
        (2, "crrt", 10, 100, "problem_list"),
    ]


def test_the_demo_gives_the_reference_urine_and_dialysis():
    tables, _ = import_eicu(open_data("eicu-demo"), vitals=False)
    tidy = open_data("tidy/eicu-demo")
    urine = pl.read_csv(tidy / "measurements.csv.gz").filter(signal="urine_output")
    assert sorted(tables.measurements.filter(signal="urine_output").rows()) == sorted(urine.rows())
    ours = set(tables.treatments.drop("effluent_ml_kg_h").rows())
    assert ours >= set(pl.read_csv(tidy / "treatments.csv").rows())
