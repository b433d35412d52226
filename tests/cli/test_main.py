import os
import socket
import subprocess
from importlib.metadata import version

import pytest

from renalcast.api.server import serve
from renalcast.api.settings import InvalidSettings, Settings
from tests.servers import RENALCAST


def run(*words, **environment):
    command = [RENALCAST, *words]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    trace = run("--help", PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "fastapi", "sqlalchemy", "polars", "scipy"}


def test_the_version_is_printed():
    assert run("--version").stdout == f"renalcast {version('renalcast')}\n"


def test_an_expected_failure_is_one_line():
    failed = run("db", "upgrade", RENALCAST_MAX_QUEUE="many")
    assert failed.returncode == 1
    assert failed.stderr.startswith("Error: RENALCAST_MAX_QUEUE")
    assert failed.stderr.count("\n") == 1


def test_serve_names_a_port_that_is_taken_and_keeps_no_auth_on_loopback():
    # With the port taken, nothing would be served even if the rule were broken.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InvalidSettings, match=f"cannot listen on 127.0.0.1:{port}"):
            serve(Settings(), "127.0.0.1", port, workers=1)
        with pytest.raises(InvalidSettings, match="only this machine"):
            serve(Settings(no_auth=True), "0.0.0.0", port, workers=1)
