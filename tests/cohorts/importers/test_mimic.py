import polars as pl
import pytest

from renalcast.cohorts.importers.mimic import import_mimic
from renalcast.errors import InvalidCohort
from tests.cohorts.folders import open_data, write_files

EVENTS = "subject_id,hadm_id,itemid,charttime,valuenum\n"
PROCEDURES = "hadm_id,itemid,starttime,endtime,statusdescription\n"
CODES = "hadm_id,icd_code,icd_version\n"
FOURTH = {
    "hosp/patients.csv.gz": "subject_id,gender,anchor_age,anchor_year\n1,F,60,2148\n2,M,91,2150\n",
    "hosp/admissions.csv.gz": """subject_id,hadm_id,admittime,dischtime
1,10,2150-01-02 00:00:00,2150-01-09 00:00:00
1,11,2150-01-09 12:00:00,2150-01-12 00:00:00
2,20,2150-01-02 00:00:00,2150-01-09 00:00:00
""",
    "hosp/labevents.csv": EVENTS + "1,10,50912,2150-01-02 06:00:00,2.0\n",
    "hosp/diagnoses_icd.csv": CODES,
    "hosp/procedures_icd.csv": CODES,
    "icu/procedureevents.csv": PROCEDURES,
}


def imported(folder, files):
    return import_mimic(write_files(folder, FOURTH | files))


def runs(tables):
    return tables.treatments.drop("patient_id").rows()


def test_ages_count_from_the_anchor_and_stop_at_90(tmp_path):
    tables, _ = imported(tmp_path, {})
    assert tables.patients["age_years"].to_list() == [62, 62, 90]


def test_labs_are_placed_pooled_and_counted(tmp_path):
    labs = """1,10,50912,2150-01-02 06:00:00,2.0
1,,50912,2150-01-02 06:00:00,3.0
1,,50912,2150-01-01 14:00:00,1.0
1,,50912,2150-01-08 23:00:00,4.0
1,,50912,2150-01-09 06:00:00,5.0
1,,50912,2149-12-01 06:00:00,0.8
1,10,51006,2150-01-02 06:00:00,
1,10,50971,2150-01-02 06:00:00,55
1,10,51082,2150-01-02 06:00:00,44
"""
    tables, tally = imported(tmp_path, {"hosp/labevents.csv": EVENTS + labs})
    assert tables.measurements.select("patient_id", "time_h", "value").rows() == [
        (10, -10, 1.0),
        (10, 6, 2.5),
        (10, 167, 4.0),
        (11, -6, 5.0),
    ]
    assert +tally.left_out == {
        "labevents: outside any admission": 1,
        "bun: no number, as when only a limit is reported": 1,
        "potassium: impossible value": 1,
    }


def test_urine_is_summed_without_irrigant(tmp_path):
    rows = "".join(f"1,10,{item},2150-01-02 06:00:00,100\n" for item in (226559, 226564, 227489))
    tables, _ = imported(tmp_path, {"icu/outputevents.csv": EVENTS.replace("num", "") + rows})
    assert tables.measurements.filter(signal="urine_output")["value"].to_list() == [200]


def test_dialysis_follows_the_chart_where_there_is_one(tmp_path):
    procedures = """10,225802,2150-01-02 01:00:00,2150-01-02 20:00:00,Stopped
10,225441,2150-01-04 00:00:00,2150-01-05 12:00:00,FinishedRunning
"""
    files = {"icu/procedureevents.csv": PROCEDURES + procedures}
    tables, tally = imported(tmp_path, files)
    assert runs(tables) == [("crrt", 1, 20, "recorded", None), ("ihd", 48, 52, "imputed", None)]
    assert any("chartevents" in note for note in tally.notes)

    entries = [(224144, f"02 {hour:02}", 200) for hour in (2, 6, 11, 12)]
    entries += [(224154, "02 03", 600), (224153, "02 03", 1300), (224191, "02 03", 100)]
    entries += [(226512, "02 00", 80), (226499, "04 03", 900), (226499, "06 04", 900)]
    chart = "".join(f"1,10,{item},2150-01-{at}:00:00,{value}\n" for item, at, value in entries)
    tables, _ = imported(tmp_path, files | {"icu/chartevents.csv.gz": EVENTS + chart})
    assert runs(tables) == [
        ("crrt", 2, 6, "recorded", 25),
        ("crrt", 11, 12, "recorded", None),
        ("ihd", 48, 52, "imputed", None),
        ("ihd", 96, 100, "imputed", None),
    ]


def test_codes_are_read_by_their_version(tmp_path):
    files = {
        "hosp/diagnoses_icd.csv": CODES + "10,V4511,9\n11,V451XXA,10\n",
        "hosp/procedures_icd.csv": CODES + "20,5A1D70Z,10\n",
    }
    tables, _ = imported(tmp_path, files)
    flags = tables.patients.select("esrd", "untimed_dialysis").rows()
    assert flags == [(True, True), (False, False), (False, True)]


def test_without_the_icu_tables_dialysis_is_unknown(tmp_path):
    files = {name: text for name, text in FOURTH.items() if name.startswith("hosp")}
    tables, _ = import_mimic(write_files(tmp_path, files))
    assert tables.patients["untimed_dialysis"].to_list() == [None] * 3


def test_the_third_edition(tmp_path):
    files = {
        "PATIENTS.csv.gz": '"SUBJECT_ID","GENDER","DOB"\n'
        '1,"F",2090-06-01 00:00:00\n2,"M",1850-01-02 00:00:00\n',
        "ADMISSIONS.csv": FOURTH["hosp/admissions.csv.gz"].upper(),
        "LABEVENTS.csv": FOURTH["hosp/labevents.csv"].upper(),
        "DIAGNOSES_ICD.csv": 'HADM_ID,ICD9_CODE\n10,"5856"\n',
        "PROCEDURES_ICD.csv": "HADM_ID,ICD9_CODE\n",
        "PROCEDUREEVENTS_MV.csv": PROCEDURES.upper()
        + "10,225441,2150-01-03 00:00:00,2150-01-03 03:00:00,FinishedRunning\n"
        + "10,225441,2150-01-04 00:00:00,2150-01-04 03:00:00,Rewritten\n",
        "CHARTEVENTS.csv": "SUBJECT_ID,HADM_ID,ITEMID,CHARTTIME,VALUENUM,ERROR\n"
        "1,10,762,2150-01-02 01:00:00,170,1\n1,10,762,2150-01-02 02:00:00,70,\n"
        "2,20,152,2150-01-02 02:00:00,,\n",
        "OUTPUTEVENTS.csv": "SUBJECT_ID,HADM_ID,ITEMID,CHARTTIME,VALUE,ISERROR\n"
        "2,20,40055,2150-01-02 02:00:00,40,\n",
    }
    tables, _ = import_mimic(write_files(tmp_path, files))
    assert tables.patients.rows() == [
        (10, 1, 59, "female", 70, True, False),
        (11, 1, 59, "female", None, False, False),
        (20, 2, 90, "male", None, False, True),
    ]
    assert runs(tables) == [("ihd", 24, 27, "recorded", None)]
    assert tables.measurements["signal"].to_list() == ["creatinine", "urine_output"]


@pytest.mark.parametrize(
    ("labs", "message"),
    [
        ("subject_id,itemid\n", "has no column hadm_id"),
        (EVENTS + "1,10,50912,2150-01-02 06:00:00,high\n", "damaged or not as published"),
    ],
)
def test_a_faulty_table_is_named(tmp_path, labs, message):
    with pytest.raises(InvalidCohort, match=f"labevents.csv.*{message}"):
        imported(tmp_path, {"hosp/labevents.csv": labs})


def test_an_unfinished_download_is_refused(tmp_path):
    rows = "".join(f"1,10,50912,2150-01-02 06:00:00,{n / 1e4}\n" for n in range(50_000))
    files = FOURTH | {"icu/chartevents.csv.gz": EVENTS + rows}
    path = write_files(tmp_path, files) / "icu/chartevents.csv.gz"
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InvalidCohort, match=r"chartevents\.csv\.gz: is damaged"):
        import_mimic(tmp_path)


def test_the_demo_gives_the_reference_measurements():
    tables, _ = import_mimic(open_data("mimic-iv-demo"))
    expected = pl.read_csv(open_data("tidy/mimic-iv-demo/measurements.csv.gz"))
    expected = expected.filter(~pl.col("signal").is_in(["heart_rate", "map"]))
    assert sorted(tables.measurements.rows()) == sorted(expected.rows())


@pytest.mark.parametrize("table", ["hosp/labevents.csv", "hosp/admissions.csv.gz"])
def test_a_table_whose_dates_a_spreadsheet_rewrote_is_refused(tmp_path, table):
    with pytest.raises(InvalidCohort, match="no time written as"):
        imported(tmp_path, {table: FOURTH[table].replace("2150-01-", "2150/01/")})


def test_blank_lines_are_no_admissions(tmp_path):
    table = "hosp/admissions.csv.gz"
    tables, _ = imported(tmp_path, {table: FOURTH[table] + "\n,,,\n\n"})
    assert tables.patients["patient_id"].to_list() == [10, 11, 20]
