import polars as pl
import pytest

from renalcast.cohorts.formats import TableFormat
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.tables import CohortTables
from renalcast.cohorts.write import write_cohort
from renalcast.errors import InvalidCohort
from tests.builders import KIDNEY


def tables(value=1.2):
    result = {"patient_id": "a", "time_h": 1, "signal": "creatinine", "unit": "mg/dL"}
    return CohortTables.from_rows([{"patient_id": "a"}], [result | {"value": value}], [])


def creatinine(folder):
    return read_cohort(folder, KIDNEY)[0].history.series["creatinine"].values.tolist()


@pytest.mark.parametrize("table_format", TableFormat)
def test_what_is_written_reads_back(tmp_path, table_format):
    write_cohort(tables(), tmp_path / "new" / "cohort", table_format=table_format)
    assert creatinine(tmp_path / "new" / "cohort") == [1.2]


def test_a_gzip_header_holds_no_time(tmp_path):
    write_cohort(tables(), tmp_path)
    assert (tmp_path / "patients.csv.gz").read_bytes()[4:8] == bytes(4)


def test_a_cohort_is_replaced_only_when_asked(tmp_path):
    write_cohort(tables(), tmp_path, table_format=TableFormat.CSV)
    with pytest.raises(InvalidCohort, match="--force"):
        write_cohort(tables(3.0), tmp_path)
    write_cohort(tables(3.0), tmp_path, overwrite=True)
    assert creatinine(tmp_path) == [3.0]


def test_other_files_are_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InvalidCohort, match=r"thesis\.txt"):
        write_cohort(tables(), tmp_path, overwrite=True)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_a_failed_write_leaves_the_old_cohort_and_nothing_else(tmp_path):
    folder = tmp_path / "cohort"
    write_cohort(tables(), folder)
    unwritable = {"no/such/folder": pl.DataFrame({"a": [1]})}
    with pytest.raises(InvalidCohort, match="cannot be written"):
        write_cohort(tables(3.0), folder, overwrite=True, extra_tables=unwritable)
    assert creatinine(folder) == [1.2]
    assert list(tmp_path.iterdir()) == [folder]
