"""Databases, apps and servers for all tests. Heavy imports wait until a fixture needs them."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def _away_from_real_settings(tmp_path_factory):
    """No test may reach the developer's own database, by a setting or by default."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("RENALCAST_")]:
            patch.delenv(name)
        database = tmp_path_factory.mktemp("default") / "renalcast.sqlite"
        patch.setenv("RENALCAST_DATABASE_URL", f"sqlite:///{database}")
        yield


@pytest.fixture(scope="session")
def checkpoint():
    """The shipped model."""
    from renalcast.checkpoints.store import find_checkpoints, load_checkpoint

    return load_checkpoint(find_checkpoints(None)[0])


@pytest.fixture(scope="session")
def postgres():
    from tests.postgres import Postgres, find_binaries

    if not find_binaries():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("Postgres is not installed (on Debian: apt-get install postgresql)")
    # Each database is hundreds of small files, which are much quicker to copy in memory.
    memory = Path("/dev/shm")
    is_roomy = memory.is_dir() and shutil.disk_usage(memory).free > 4 * 2**30
    with Postgres(memory if is_roomy else None) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'renalcast.sqlite'}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """An empty database of each engine in turn."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def database(database_url):
    from renalcast.audit.database import Database

    database = Database(database_url)
    yield database
    database.close()


@pytest.fixture
def make_client(sqlite_url):
    """Takes settings, and gives a client of a new app. It needs keys unless `no_auth=True`."""
    from fastapi.testclient import TestClient

    with ExitStack() as stack:

        def make(**settings):
            app = _app(**{"database_url": sqlite_url, **settings})
            return stack.enter_context(TestClient(app, base_url="http://127.0.0.1"))

        yield make


@pytest.fixture
def make_server(sqlite_url):
    """Takes settings, and gives the URL of a new app on a real socket."""
    from tests.servers import served

    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            served(_app(**{"database_url": sqlite_url, **settings}))
        )


@pytest.fixture(scope="module")
def module_database_url(tmp_path_factory):
    """The SQLite database behind `client` and `live_server`."""
    return f"sqlite:///{tmp_path_factory.mktemp('database') / 'renalcast.sqlite'}"


@pytest.fixture(scope="module")
def client(module_database_url):
    """One app for a module's tests. Its client sends a key named `tests`, with both scopes."""
    from fastapi.testclient import TestClient

    from tests.servers import new_key

    headers = new_key(module_database_url, "tests", "forecast", "audit")
    app = _app(database_url=module_database_url)
    with TestClient(app, base_url="http://127.0.0.1", headers=headers) as client:
        yield client


@pytest.fixture(scope="module")
def live_server(module_database_url):
    """The URL of one app for a module's tests, as `make serve` runs it."""
    from tests.servers import served

    with served(_app(database_url=module_database_url, no_auth=True)) as url:
        yield url


def _app(**settings):
    from renalcast.api.app import create_app
    from renalcast.api.settings import Settings

    return create_app(Settings(**settings))
