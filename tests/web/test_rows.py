"""The reader of pasted rows, run in the browser on Berlin's clock."""

import pytest

from renalcast.web.glossary import glossary
from tests.builders import KIDNEY

READ = """async ([text, options]) => {
    const { readRows } = await import("/static/rows/read.js");
    try {
        return readRows(text, options);
    } catch (error) {
        return { error: error.message };
    }
}"""
FIRST, SECOND = "2026-03-12T06:00:00+01:00", "2026-03-13T18:30:00+01:00"
HEADER = "Time\tCreatinine (mg/dL)\n"


@pytest.fixture(scope="module")
def read(context, sites):
    tab = context.new_page()
    tab.goto(f"{sites.open}/healthz")
    words = glossary(KIDNEY)
    yield lambda text, **options: tab.evaluate(READ, [text, {"glossary": words, **options}])
    tab.close()


def facts(found):
    return [(each["time"], each["signal"], each["value"]) for each in found["measurements"]]


@pytest.mark.parametrize(
    "text",
    [
        "time,signal,value,unit\n2026-03-12 06:00,creatinine,2.4,mg/dL\n"
        "2026-03-13T18:30,creatinine,3.1,mg/dL",
        "\ufeffLabs, ward 4\r\n\r\nDATE;TIME;Creat [MG/DL]\r\n12.03.26;0600;2,4\r\n;;\r\n"
        "13.03.26;18.30;3,1\r\nTotal;;5,5",
        'Collected,"Serum creatinine, mg/dL"\n"3/12/26 6:00 AM","2,4"\n"3/13/26 6:30 pm",3.1 H',
        "12 Mar 2026 06:00\tCr\t2.4\tmg/dL\nFri, March 13, 2026 18:30\tCr\t3.1\tmg/dL",
        "Test\tUnit\t12/03/2026 06:00\t13/03/2026 18:30\nCreatinine\tmg/dL\t2.4\t3.1",
        f"{HEADER}46093.25\t2.4\n{HEADER}46094.770833\t3.1",
        "2026-03-12 06:00\tcreatinine\t2.4 mg/dL\n2026-03-13 18:30\tcreatinine\t3.1mg/dL",
    ],
    ids=["long", "european", "american", "headerless", "flowsheet", "serial", "unit-in-cell"],
)
def test_rows_read_the_same_however_they_were_saved(read, text):
    assert facts(read(text)) == [(FIRST, "creatinine", 2.4), (SECOND, "creatinine", 3.1)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}03/04/2026 06:00\t2", "Line 2: “03/04/2026 06:00” could have the day or"),
        (f"{HEADER}13/04/2026 06:00\t2\n04/14/2026 06:00\t2", "day first and others the month"),
        (f"{HEADER}2026-03-12\t2", "no time of day"),
        (f"{HEADER}2026-02-30 06:00\t2", "not a real date"),
        (f"{HEADER}2026-03-12 06:00 EST\t2", "zone that is not understood"),
        (f"{HEADER}2026-10-25 02:30\t2", "change of the clocks"),
        (f"{HEADER}\t2", "has no time"),
        ("Time\tUrine (mL)\n2026-03-12 06:00\t1,250", "decimal or thousands"),
        ("Time,Creatinine (mg/dL)\n2026-03-12 06:00,2,4", "more cells"),
        ("Time\tCreatinine\n2026-03-12 06:00\t2", "has no unit"),
        ("Time\tUrea (mg/dL)\n2026-03-12 06:00\t90", "not urea nitrogen"),
        ("2026-03-12 06:00\t2", "not named"),
        (f"MRN\t{HEADER}a\t2026-03-12 06:00\t2\nb\t2026-03-12 07:00\t2", "several patients"),
        ("Kind\tStart\tEnd\nCVVH\t2026-03-12 06:00\t", "has no end"),
        ("Kind\tStart\tEnd\nSCUF\t2026-03-12 06:00\trunning", "not a kind of dialysis"),
        (f"Dialysis\t{HEADER}HD\t2026-03-12 06:00\t2", "rows of its own"),
    ],
)
def test_whatever_needs_a_guess_is_refused_with_its_cause(read, text, cause):
    assert cause in read(text)["error"]


def test_the_user_can_say_what_the_rows_do_not(read):
    found = read("03/12/2026\t2.4", order="month", defaultUnit="µmol/L", defaultTime="06:00")
    assert facts(found) == [(FIRST, "creatinine", 2.4)]
    assert found["measurements"][0]["unit"] == "µmol/L"


def test_other_tests_and_inexact_values_are_named_and_left_out(read):
    found = read(
        "Time\tK\tUrine creatinine\tCreatinine (urine)\tCreatinine (mg/dL)\n"
        "2026-03-12 06:00\t4.6\t80\t80\t<0.2"
    )
    assert facts(found) == [(FIRST, "potassium", 4.6)]
    assert len(found["leftOut"]) == 3
    assert "“<0.2” on line 2" in found["leftOut"][2]


def test_a_quoted_cell_of_several_lines_does_not_shift_the_line_numbers(read):
    found = read(f'Note\t{HEADER}"one\ntwo"\t2026-03-12 06:00\t2\nx\t2026-03-13 06:00\t<0.2')
    assert "“<0.2” on line 4" in found["leftOut"][-1]


def test_dialysis_rows_keep_their_offsets_and_doses(read):
    found = read("Modality,Start,End,Effluent\nCVVHDF,2026-03-12T06:00Z,running,30")
    run = {"kind": "crrt", "start": "2026-03-12T06:00:00Z", "end": None, "effluent_ml_kg_h": 30}
    assert found["treatments"] == [run]
