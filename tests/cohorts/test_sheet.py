"""Files as spreadsheets and local exports save them."""

from datetime import datetime

import pytest
import xlsxwriter

from renalcast.cohorts.mapping import ExportMapping
from renalcast.cohorts.sheet import open_sheet
from renalcast.cohorts.tables import Tally
from renalcast.errors import InvalidCohort
from tests.cohorts.folders import HEADER, MEASUREMENTS, PATIENTS, TREATMENTS, read

SAVED_AS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "title": lambda text: 'Renal "export", March\n\n' + text,
    "empty rows and columns": lambda text: text.replace("\n", ",,\n,,,,,,\n\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "headings": lambda text: text.replace(HEADER, "Patient ID,Time (h),SIGNAL,Value,Unit\n"),
    "capitals": lambda text: text.replace("creatinine", "Creatinine").replace("mg/dL", "MG/DL"),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(tmp_path_factory.mktemp("clean")).fingerprint


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, clean, form):
    assert read(tmp_path, measurements=SAVED_AS[form](MEASUREMENTS)).fingerprint == clean


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_read(tmp_path, encoding):
    measurements = HEADER + "a,1,creatinine,88.42,µmol/L\n"
    tables = {"patients": PATIENTS, "measurements": measurements, "treatments": TREATMENTS}
    saved = {name: text.encode(encoding) for name, text in tables.items()}
    with pytest.raises(InvalidCohort, match="is not UTF-8 text"):
        read(tmp_path, **saved)
    cohort = read(tmp_path, f'encoding = "{encoding}"', **saved)
    assert cohort[0].history.series["creatinine"].values == pytest.approx([1])


def hours_read(folder, cells, mapping=None):
    rows = "".join(f'a,"{cell}",creatinine,1,mg/dL\n' for cell in cells)
    cohort = read(folder, mapping, patients="patient_id\na\n", measurements=HEADER + rows)
    return cohort[0].history.series["creatinine"].hours


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["2.5", "1,200"], [2.5, 1200]),
        (["1,200", "2,5"], [1.2, 2.5]),
        (["2,5", "1.200"], [2.5, 1200]),
        (["−2", "1 200.5"], [-2, 1200.5]),
    ],
)
def test_other_cells_settle_what_a_comma_means(tmp_path, cells, hours):
    assert hours_read(tmp_path, cells).tolist() == hours


def test_a_comma_that_could_be_either_is_not_guessed(tmp_path):
    with pytest.raises(InvalidCohort, match="line 3: time_h '1,200' could hold decimals"):
        hours_read(tmp_path, ["3", "1,200"])
    assert hours_read(tmp_path, ["3", "1,200"], 'decimal = ","').tolist() == [1.2, 3]


def test_mixed_decimal_marks_are_refused(tmp_path):
    with pytest.raises(InvalidCohort, match="line 3: time_h '3,5' is not a number"):
        hours_read(tmp_path, ["2.5", "3,5"])


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)


def test_a_workbook_with_local_names(tmp_path):
    def march(day, hour):
        return datetime.fromisoformat(f"2026-03-{day:02}T{hour:02}:00")

    labs = [
        [],
        ["Laboratory results"],
        ["MRN", "Drawn", "Test", "Result"],
        [17, march(2, 0), "KREA", 265.26],
        [17, march(2, 7), "Urea", 64.32],
        [17, march(2, 7), "KREA", "haemolysed"],
    ]
    sheets = {
        "Stays": [["MRN", "In"], [17, march(1, 6)]],
        "Labs": labs,
        "RRT": [["MRN", "Mode", "start", "end"], [17, "CVVHDF", march(2, 6), march(3, 6)]],
    }
    write_workbook(tmp_path / "export.xlsx", sheets)
    mapping = """
        [patients]
        file = "export.xlsx"
        sheet = "Stays"
        columns = { patient_id = "MRN", admitted_at = "In" }
        [measurements]
        file = "export.xlsx"
        sheet = "Labs"
        columns = { patient_id = "MRN", time = "Drawn", signal = "Test", value = "Result" }
        [treatments]
        file = "export.xlsx"
        sheet = "RRT"
        columns = { patient_id = "MRN", kind = "Mode" }
        [tests]
        KREA = { signal = "creatinine", unit = "umol/L" }
        Urea = { signal = "bun", unit = "mg/dL", whole_urea = true }
        [kinds]
        CVVHDF = "crrt"
    """
    with pytest.raises(InvalidCohort, match=r"export\.xlsx, line 6: value 'haemolysed'"):
        read(tmp_path, mapping)
    history = read(tmp_path, 'missing = ["Haemolysed"]\n' + mapping).stay("17").history
    assert history.series["creatinine"].hours.tolist() == [18]
    assert history.series["creatinine"].values == pytest.approx([3])
    assert history.series["bun"].values == pytest.approx([30])
    assert [(run.kind, run.start_h, run.end_h) for run in history.treatments] == [("crrt", 24, 48)]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("dates = 1", "dates: Extra inputs"),
        ('time_zone = "Mars"', "time_zone: .* not a time zone"),
        ('patients.columns.wieght = "W"', "patients.columns.wieght is not one of"),
        ('patients.columns.esrd = "ESKD"', "has no column 'ESKD'"),
        ("[tests", r"mapping\.toml: "),
    ],
)
def test_a_faulty_mapping_is_named(tmp_path, mapping, message):
    with pytest.raises(InvalidCohort, match=message):
        read(tmp_path, mapping)


@pytest.mark.parametrize("cells", [["f", None, "m", "f"] * 5, ["f"] * 5, [None] * 5, []])
def test_each_distinct_cell_is_converted_once(tmp_path, cells):
    rows = "".join(f"{number},{cell or ''}\n" for number, cell in enumerate(cells))
    (tmp_path / "patients.csv").write_text("patient_id,sex\n" + rows)
    sheet = open_sheet(
        tmp_path, "patients", {"patient_id": (), "sex": ()}, ExportMapping(), Tally()
    )
    converted = []
    assert sheet.convert("sex", lambda text: converted.extend(text) or text).to_list() == cells
    assert len(converted) == len(set(cells))
