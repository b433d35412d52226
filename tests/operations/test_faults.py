"""Whatever breaks under load, every answer that was delivered is on record."""

import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import httpx
import pytest

from tests.builders import body
from tests.operations.callers import Callers
from tests.operations.faults import Relay, crashed, filled, locked
from tests.postgres import Postgres
from tests.servers import ServerProcess, new_key, wait_for

TIMEOUT_S = 1


@pytest.fixture
def disk():
    """A folder on a small disk of its own, where the tests may mount one."""
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=384m,mode=1777", "tmpfs", folder]
        is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
        Path(folder).chmod(0o1777)
        yield Path(folder)
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def postgres_filled(postgres, disk):
    with filled(disk):
        yield
    # If its log was what could not grow, Postgres has stopped.
    if not (postgres.folder / "data" / "postmaster.pid").exists():
        postgres.start()


@pytest.fixture(params=["sqlite", "postgres"])
def rig(request, disk):
    """A database's URL, and its faults by name."""
    with ExitStack() as stack:
        if request.param == "sqlite":
            file = disk / "renalcast.sqlite"
            yield (
                f"sqlite:///{file}",
                {"lock": partial(locked, file), "disk": partial(filled, disk)},
            )
            return
        request.getfixturevalue("postgres")  # Skips aloud without the binaries.
        postgres = stack.enter_context(Postgres(disk))
        relay = stack.enter_context(closing(Relay(postgres.port)))
        faults = {
            "stall": relay.stalled,
            "crash": partial(crashed, postgres),
            "disk": partial(postgres_filled, postgres, disk),
        }
        yield postgres.new_database().replace(f":{postgres.port}/", f":{relay.port}/"), faults


def survive(fault, server, callers):
    with httpx.Client(base_url=server.url, timeout=30) as client:
        with fault():
            before = len(callers.refusals)
            wait_for(lambda: len(callers.refusals) > before and client.get("/readyz").is_error, 90)
            assert client.get("/healthz").status_code == 200
        wait_for(lambda: client.get("/readyz").is_success)


@pytest.mark.parametrize(
    ("rounds", "answers_between"), [(1, 10), pytest.param(3, 500, marks=pytest.mark.slow)]
)
def test_no_delivered_answer_is_lost(rig, disk, rounds, answers_between):
    url, faults = rig
    if not disk.is_mount():
        del faults["disk"]
    key = new_key(url, "ward", "forecast")
    with (
        ServerProcess(url, database_timeout_s=TIMEOUT_S) as server,
        Callers(server.port, key) as callers,
    ):
        for rounds_left in reversed(range(rounds)):
            callers.wait_for_answers(answers_between)
            for fault in faults.values():
                survive(fault, server, callers)
                callers.wait_for_answers(answers_between)
            server.kill()
            if rounds_left:
                server.start()

    slowest_s = max(seconds for *_, seconds in callers.refusals)
    print(
        f"{len(callers.delivered)} answers, {len(callers.refusals)} refusals in {slowest_s:.1f} s"
    )
    assert callers.missing_from(url) == []
    assert {refusal[:2] for refusal in callers.refusals} == {(503, "2")}
    assert slowest_s < 10 * TIMEOUT_S
    if not disk.is_mount():
        pytest.skip("all but the full disk passed; mounting a small one needs root")


@pytest.mark.parametrize("is_replaced", [False, True])
def test_no_answer_goes_to_a_sqlite_file_that_is_gone(make_client, sqlite_url, is_replaced):
    client, file = make_client(no_auth=True), Path(sqlite_url.removeprefix("sqlite:///"))
    assert client.post("/v1/forecasts", json=body()).status_code == 200

    file.unlink()
    if is_replaced:
        file.touch()

    assert client.post("/v1/forecasts", json=body()).status_code == 503
    assert client.get("/readyz").status_code == 503
