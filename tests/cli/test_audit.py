import csv
import json
import shutil
import stat
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from renalcast.audit.export import matching
from renalcast.audit.records import Record, add_records
from renalcast.audit.search import Criteria
from renalcast.audit.tables import api_keys, records
from renalcast.cli.main import app
from tests.builders import body, result
from tests.checkpoint_copies import save_variant


@pytest.fixture
def run(database_url):
    environment = {"RENALCAST_DATABASE_URL": database_url}
    return lambda *words, **more: CliRunner().invoke(app, words, env=environment, **more)


def on_record(database):
    return list(matching(database, Criteria(), with_bodies=False))


def test_a_key_is_printed_alone_stored_hashed_and_revoked_by_name(run, database):
    secret = run("keys", "create", "ward", "--scope", "forecast", "--scope", "audit").stdout

    assert len(secret.split()) == 1
    with database.begin() as connection:
        assert secret.strip()[4:] not in str(connection.execute(api_keys.select()).one())
    assert "taken" in str(run("keys", "create", "ward").exception)
    assert "no key is named" in str(run("keys", "revoke", "wart").exception)
    assert run("keys", "list").stdout.split()[-1] == "live"
    assert run("keys", "revoke", "ward").exit_code == 0
    assert "revoked" in run("keys", "list").stdout


def test_replay_needs_only_the_database_and_shows_a_difference(
    run, database, database_url, make_client, checkpoint, tmp_path
):
    save_variant(checkpoint, tmp_path / "model")
    client = make_client(database_url=database_url, models=tmp_path / "model", no_auth=True)
    measured = {**result(0, 2.0), "time": (datetime.now(UTC) - timedelta(hours=2)).isoformat()}
    answer = client.post("/v1/forecasts", json=body([measured], as_of=None)).json()
    shutil.rmtree(tmp_path / "model")

    assert json.loads(run("audit", "show", answer["id"]).stdout)["response"] == answer
    assert run("audit", "replay", answer["id"]).exit_code == 0

    answer["plans"][0]["signals"]["creatinine"]["median"][5] += 0.01
    with database.begin() as connection:
        connection.execute(records.update().values(response=json.dumps(answer)))
    replayed = run("audit", "replay", answer["id"])
    assert replayed.exit_code == 1
    assert "Differences: 1\n  plans[0].signals.creatinine.median[5]" in replayed.stdout
    assert [each.door for each in on_record(database)[:3]] == ["audit replay"] * 2 + ["audit show"]


def test_an_export_is_private_recorded_and_holds_no_formula(run, database, tmp_path):
    ids = ["=1+1", " @SUM(A1)", "-2", "a;=3", "a\n+4", 'plain, "µ"']
    with database.begin() as connection:
        add_records(connection, [Record(door="t", outcome="answered", patient_id=i) for i in ids])
    out = tmp_path / "records.csv"

    run("audit", "export", "--out", str(out))

    with out.open(encoding="utf-8-sig", newline="") as file:
        own, *rows = csv.DictReader(file)
    safe = ["'=1+1", "' @SUM(A1)", "'-2", "a;'=3", "a\n'+4", 'plain, "µ"']
    assert [row["patient_id"] for row in reversed(rows)] == safe
    assert (own["door"], own["outcome"]) == ("audit export", "read")
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert "File exists" in str(run("audit", "export", "--out", str(out)).exception)
    assert "--format" in str(run("audit", "export", "--out", str(tmp_path / "a.xlsx")).exception)
    lines = run("audit", "export", "--format", "jsonl", "--patient", "=1+1").stdout.splitlines()
    assert [json.loads(line)["patient_id"] for line in lines] == ["=1+1"] * 2


def test_purge_says_what_it_will_remove_and_removes_only_that(run, database, tmp_path):
    now = datetime.now(UTC)
    filling = [
        Record(at=now - timedelta(days), door="t", outcome="answered", patient_id=patient)
        for days in (1, 100)
        for patient in ("forget-me", "keep-me")
    ]
    with database.begin() as connection:
        add_records(connection, filling)

    assert "say what to remove" in str(run("audit", "purge", "--yes").exception)
    for options, reply in ([], "n\n"), ([], ""), (["--dry-run", "--yes"], ""):
        asked = run("audit", "purge", "--patient", "forget-me", *options, input=reply)
        assert "Records to remove: 2 (2 answered)" in asked.stdout
    assert len(on_record(database)) == 4

    run("audit", "purge", "--patient", "forget-me", input="y\n")
    run("audit", "purge", "--older-than-days", "30", "--yes")

    by_age, by_patient, *kept = on_record(database)
    assert kept == [filling[1]]
    assert (by_age.outcome, by_patient.reason) == ("purged", "purge of one patient: 2 records")
    assert not any(b"forget-me" in file.read_bytes() for file in tmp_path.iterdir())
