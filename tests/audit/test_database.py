import asyncio

import psycopg
import pytest

from renalcast.audit.database import Database, DatabaseUnavailable
from renalcast.audit.engines import InvalidDatabaseUrl
from renalcast.audit.secrets import shared_secret
from tests.postgres import free_port


def value_of(connection, query):
    return connection.exec_driver_sql(query).scalar()


@pytest.mark.parametrize("url", ["mysql://u:hunter2@127.0.0.1/x", "hunter2", "sqlite:///:memory:"])
def test_an_unusable_url_is_refused_without_repeating_it(url):
    with pytest.raises(InvalidDatabaseUrl, match="RENALCAST_DATABASE_URL") as refusal:
        Database(url)
    assert "hunter2" not in str(refusal.value)


def test_an_unreachable_server_is_named_without_the_password():
    with pytest.raises(DatabaseUnavailable, match="refused") as refusal:
        Database(f"postgresql://u:hunter2@127.0.0.1:{free_port()}/x")
    assert "hunter2" not in str(refusal.value)


def test_commits_are_durable_even_where_postgres_is_set_otherwise(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET synchronous_commit = off")
    with Database(postgres_url).begin() as connection:
        assert value_of(connection, "SHOW synchronous_commit") == "on"


def test_a_connection_that_died_while_idle_costs_no_request(postgres_url):
    database = Database(postgres_url, timeout_s=5)
    backend = asyncio.run(database.run(value_of, "SELECT pg_backend_pid()"))
    with psycopg.connect(postgres_url) as connection:
        connection.execute("SELECT pg_terminate_backend(%s, 5000)", [backend])
    assert asyncio.run(database.run(value_of, "SELECT pg_backend_pid()")) != backend


def test_a_shared_secret_is_made_once(database):
    with database.begin() as connection:
        first, again, other = (shared_secret(connection, name) for name in ("a", "a", "b"))
    assert first == again != other
