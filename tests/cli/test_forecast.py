import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from renalcast.cli.main import app
from renalcast.cohorts.tables import CohortTables
from renalcast.cohorts.write import write_cohort
from renalcast.errors import InvalidRequest
from tests.builders import RISE, at, body
from tests.cohorts.folders import cohort_folder

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*arguments, stdin=None):
    text = None if stdin is None else json.dumps(stdin)
    command = ["forecast", *map(str, arguments)]
    return CliRunner().invoke(app, command, input=text, catch_exceptions=False)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.json")), ids=lambda path: path.name)
def test_the_table_shows_the_answers_numbers(path):
    answer, table = json.loads(run(path, "--json").stdout), run(path).stdout
    for plan in answer["plans"]:
        assert f"Plan: {plan['name']}" in table
        last = plan["signals"]["creatinine"]["median"][-1]
        assert f" {last:.{0 if last > 30 else 2}f} (" in table


def test_a_plans_name_stays_text():
    table = run("-", stdin=body(plans=[{"name": "[red]:bomb:\x1b[2J", "treatments": []}])).stdout
    assert "[red]:bomb:?[2J" in table
    assert "\x1b" not in table


def test_a_cohorts_stay_gives_what_its_printed_request_gives(tmp_path):
    rows = [
        {"patient_id": "a", "time_h": 12.0 * n, "signal": "creatinine", "value": v, "unit": "mg/dL"}
        for n, v in enumerate(RISE)
    ]
    crrt = {"patient_id": "a", "kind": "crrt", "start_h": 47.0, "end_h": 90.0}
    write_cohort(CohortTables.from_rows([{"patient_id": "a"}], rows, [crrt]), tmp_path / "ward")
    stay = ["--cohort", tmp_path / "ward", "--patient", "a", "--at", 50]
    direct = json.loads(run(*stay, "--json", "--plot", tmp_path / "a.svg").stdout)
    posted = run("-", "--json", stdin=json.loads(run(*stay, "--print-request").stdout))
    assert [plan["name"] for plan in direct["plans"]] == ["stop", "continue"]
    assert json.loads(posted.stdout)["plans"] == direct["plans"]
    assert "<svg" in (tmp_path / "a.svg").read_text()


def test_a_bundle_without_dialysis_must_be_said_to_have_none():
    observation = {
        "resourceType": "Observation",
        "status": "final",
        "subject": {"reference": "Patient/a"},
        "code": {"coding": [{"system": "http://loinc.org", "code": "2160-0"}]},
        "effectiveDateTime": at(-2),
        "valueQuantity": {"value": 2.4, "unit": "mg/dL"},
    }
    bundle = {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": observation}]}
    with pytest.raises(InvalidRequest, match="no_dialysis"):
        run("-", "--as-of", at(0), stdin=bundle)
    assert (
        "2.4 mg/dL, 2.0 h old" in run("-", "--as-of", at(0), "--no-dialysis", stdin=bundle).stdout
    )


@pytest.mark.parametrize("arguments", [[], ["--cohort", "ward"], ["missing.json"]])
def test_a_source_is_required(arguments):
    assert run(*arguments).exit_code == 2


def test_imputed_treatment_times_are_pointed_out(tmp_path):
    treatments = "patient_id,kind,start_h,end_h,timing\na,ihd,10,14,imputed\n"
    stay = ["--cohort", cohort_folder(tmp_path, treatments=treatments), "--patient", "a"]
    assert "imputed" in run(*stay, "--at", 20, "--models", "kidney").stderr
    assert "imputed" not in run(*stay, "--at", 5).stderr
