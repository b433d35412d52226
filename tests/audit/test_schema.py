import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

import renalcast.api.app  # noqa: F401 (imports every module that declares a table)
from renalcast.audit import schema
from renalcast.audit.database import Database
from renalcast.audit.engines import create_engine
from renalcast.audit.keys import create_key, digest, find_key
from renalcast.audit.records import Record, add_records, find_answer
from renalcast.audit.tables import metadata, records


def test_migrations_build_the_declared_tables(database):
    with database.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_filled_database_keeps_everything_through_each_migration(database_url):
    engine, (first, *later) = create_engine(database_url), schema.revisions()
    schema.upgrade(engine, first)
    old = [Record(door="test", outcome="answered", response=f'{{"µ":{n}}}') for n in range(500)]
    with engine.begin() as connection:
        add_records(connection, old)
        secret = create_key(connection, "ward", ["forecast"])

    for revision in [*later, "head"]:
        schema.upgrade(engine, revision)
        with engine.begin() as connection:
            assert connection.scalar(sa.select(sa.func.count()).select_from(records)) == 500
            assert find_answer(connection, old[7].id) == old[7]
            assert find_key(connection, digest(secret)).name == "ward"


def test_replicas_that_open_an_empty_database_together_all_succeed(database_url):
    with ThreadPoolExecutor(4) as threads:
        for database in threads.map(Database, [database_url] * 4):
            with database.begin() as connection:
                versions = connection.exec_driver_sql("SELECT * FROM alembic_version").scalars()
                assert list(versions) == schema.revisions()[-1:]
            database.close()


def test_a_migration_that_fails_leaves_nothing_behind(database_url):
    engine = create_engine(database_url)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE secrets (obstacle INTEGER)")
    with pytest.raises(sa.exc.DBAPIError):
        schema.upgrade(engine)
    assert sa.inspect(engine).get_table_names() == ["secrets"]


def test_a_database_from_a_newer_release_is_refused(database, database_url):
    with database.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(schema.NewerDatabase, match="9999"):
        Database(database_url)


def test_only_the_owner_can_read_sqlite_files(sqlite_url, tmp_path):
    (tmp_path / "renalcast.sqlite").touch(0o644)
    with Database(sqlite_url).begin() as connection:
        add_records(connection, [Record(door="test", outcome="read")])
        modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert "renalcast.sqlite-wal" in modes
    assert set(modes.values()) == {0o600}
