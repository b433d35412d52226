import json

from typer.testing import CliRunner

from renalcast.cli.main import app
from renalcast.cohorts.read import read_cohort
from tests.builders import KIDNEY
from tests.cohorts.folders import MEASUREMENTS, cohort_folder


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_a_local_import_counts_and_keeps_the_content(tmp_path):
    extra = "a,3,KREA,200,umol/L\na,3,sodium,140,mmol/L\n"
    extra += "a,3,urine_output,30,mL/h\na,4,urine_output,0.05,L\n"
    source = cohort_folder(
        tmp_path / "export", 'tests.KREA = "creatinine"', measurements=MEASUREMENTS + extra
    )
    out = tmp_path / "cohort"
    result = run("import", "local", source, "--out", out)
    assert "4  creatinine" in result.stdout
    assert "1  sodium: not a signal of this model" in result.stdout
    assert json.loads((out / "import.json").read_text())["kept"]["stays"] == 2
    assert read_cohort(out, KIDNEY).fingerprint == read_cohort(source, KIDNEY).fingerprint


def test_an_import_never_replaces_its_source(tmp_path):
    source = cohort_folder(tmp_path)
    assert run("import", "local", source, "--out", source, "--force").exit_code == 2
    assert (source / "measurements.csv").read_text() == MEASUREMENTS


def test_simulate_writes_a_cohort(tmp_path):
    assert run("simulate", "--out", tmp_path, "--stays", 5, "--ward", "trauma").exit_code == 0
    assert len(read_cohort(tmp_path, KIDNEY)) == 5


def test_simulate_names_a_bad_option(tmp_path):
    result = run("simulate", "--out", tmp_path, "--stays", 0)
    assert result.exit_code == 2
    assert "--stays" in result.stderr


def test_a_fhir_export_becomes_a_cohort(tmp_path):
    creatinine = {
        "resourceType": "Observation",
        "id": "o1",
        "status": "final",
        "subject": {"reference": "Patient/p1"},
        "code": {"coding": [{"system": "http://loinc.org", "code": "2160-0"}]},
        "effectiveDateTime": "2026-03-01T06:00:00Z",
        "valueQuantity": {"value": 2.4, "unit": "mg/dL"},
    }
    source = tmp_path / "export.ndjson"
    source.write_text(
        "\n".join(map(json.dumps, [{"resourceType": "Patient", "id": "p1"}, creatinine]))
    )
    assert run("import", "fhir", source, "--out", tmp_path / "cohort").exit_code == 0
    [stay] = read_cohort(tmp_path / "cohort", KIDNEY)
    assert stay.history.series["creatinine"].values.tolist() == [2.4]
