import json
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress

import httpx
import psutil
import pytest
from typer.testing import CliRunner

from renalcast.audit.database import Database
from renalcast.audit.keys import revoke_key
from renalcast.cli.main import app
from tests.builders import body
from tests.operations.callers import Callers
from tests.servers import ServerProcess, half_sent, new_key, wait_for


def test_two_replicas_share_one_database_and_stop_gracefully(postgres_url):
    with ServerProcess(postgres_url) as first, ServerProcess(postgres_url) as second:
        replicas = [httpx.Client(base_url=each.wait_until_ready().url) for each in (first, second)]
        key, doomed = (new_key(postgres_url, name, "forecast", "audit") for name in ("a", "b"))

        answer = replicas[0].post("/v1/forecasts", json=body(), headers=doomed).json()
        path = f"/v1/forecasts/{answer['id']}"
        assert replicas[1].get(path, headers=doomed).json()["response"] == answer

        with Database(postgres_url).begin() as connection:
            revoke_key(connection, "b")
        wait_for(lambda: all(r.get(path, headers=doomed).status_code == 401 for r in replicas), 10)

        content = json.dumps(body()).encode()
        with half_sent(first.url, key, len(content)) as caller:
            first.process.send_signal(signal.SIGTERM)
            wait_for(lambda: not first.is_listening())
            caller.sendall(content)
            assert b" 200 " in caller.recv(100)
        assert first.process.wait(30) == 0
        assert all(json.loads(line)["event"] for line in first.log().splitlines())


@pytest.mark.slow
def test_workers_share_a_port_and_their_metrics(sqlite_url):
    with ServerProcess(sqlite_url, "--workers=2", "--no-auth") as server:
        with Callers(server.wait_until_ready().port, {}) as callers:
            callers.wait_for_answers(500)
        metrics = httpx.get(f"{server.url}/metrics").text
        server.process.terminate()
        assert server.process.wait(30) == 0
    assert f'route="/v1/forecasts",status="200"}} {len(callers.delivered)}.0' in metrics
    assert (callers.refusals, callers.missing_from(sqlite_url)) == ([], [])


@pytest.mark.slow
def test_workers_free_the_port_when_their_supervisor_is_killed(sqlite_url):
    with ServerProcess(sqlite_url, "--workers=2") as server:
        workers = psutil.Process(server.wait_until_ready().process.pid).children()
        server.process.kill()
        try:
            wait_for(lambda: not server.is_listening(), 60)
        finally:
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()


@pytest.mark.slow
def test_workers_that_cannot_start_fail_the_command(sqlite_url, tmp_path):
    with ServerProcess(sqlite_url, "--workers=2", f"--models={tmp_path}") as server:
        assert server.process.wait(55) == 1
        assert "holds no checkpoint" in server.log()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_a_backup_taken_under_load_restores_keys_answers_and_models(engine, request, tmp_path):
    url = request.getfixturevalue(f"{engine}_url")
    key, backup = new_key(url, "ward", "forecast", "audit"), tmp_path / "backup"
    with ServerProcess(url) as server, Callers(server.port, key) as callers:
        callers.wait_for_answers(50)
        before_backup = set(callers.delivered)
        if engine == "sqlite":
            restored = f"sqlite:///{backup}"
            with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
                connection.execute("VACUUM INTO ?", [str(backup)])
        else:
            postgres = request.getfixturevalue("postgres")
            restored = postgres.new_database()
            dump = ["--format=custom", f"--file={backup}", url]
            subprocess.run([postgres.binaries / "pg_dump", *dump], check=True)
            restore = ["--no-owner", f"--dbname={restored}", backup]
            subprocess.run([postgres.binaries / "pg_restore", *restore], check=True)

    assert before_backup.isdisjoint(callers.missing_from(restored))
    client = request.getfixturevalue("make_client")(database_url=restored)
    assert client.post("/v1/forecasts", json=body(), headers=key).status_code == 200
    replay = ["audit", "replay", before_backup.pop()]
    assert CliRunner().invoke(app, replay, env={"RENALCAST_DATABASE_URL": restored}).exit_code == 0
