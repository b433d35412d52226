import shutil

import pytest

from renalcast.cohorts.importers.challenge import import_challenge
from renalcast.errors import InvalidCohort
from tests.cohorts.folders import write_files

RECORD = """Time,Parameter,Value
00:00,RecordID,900001
00:00,Age,61
00:00,Gender,1
00:00,Height,-1
00:00,Weight,-1
01:30,Weight,90
01:30,Urine,40
01:30,Urine,60
12:00,K,-1
48:00,Creatinine,1.4
"""
FILES = {
    "set-a/900001.txt": RECORD,
    "set-b/900002.txt": "Time,Parameter,Value\r\n00:00,Gender,-1\r\n00:00,Weight,70.5\r\n",
    "Outcomes-a.txt": "RecordID,SAPS-I\n900001,6\n",
}


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_records_are_read_once_whether_packed_or_not(tmp_path, archive):
    write_files(tmp_path, FILES)
    if archive:
        for name in ("set-a", "set-b"):
            shutil.make_archive(str(tmp_path / name), archive, tmp_path, name)
        shutil.rmtree(tmp_path / "set-b")
    tables, tally = import_challenge(tmp_path)
    assert tables.patients.rows() == [
        (900001, 900001, 61, "male", None, None, None),
        (900002, 900002, None, None, 70.5, None, None),
    ]
    assert tables.measurements.drop("patient_id").rows() == [
        (1.5, "urine_output", 100, "mL"),
        (48, "creatinine", 1.4, "mg/dL"),
    ]
    assert tables.treatments.is_empty()
    assert tally.left_out["records: a second copy"] == bool(archive)


def test_a_bad_line_is_named(tmp_path):
    with pytest.raises(InvalidCohort, match=r"900001\.txt, line 12: is not HH:MM"):
        import_challenge(write_files(tmp_path, {"900001.txt": RECORD + "noon,K,4\n"}))


def test_a_folder_without_records_is_refused(tmp_path):
    with pytest.raises(InvalidCohort, match="has no records"):
        import_challenge(tmp_path)
