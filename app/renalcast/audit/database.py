"""An open, migrated database, whose failures and stalls all become `DatabaseUnavailable`."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from renalcast.audit import schema
from renalcast.audit.engines import CONNECTIONS, create_engine
from renalcast.errors import RenalcastError

P = ParamSpec("P")
T = TypeVar("T")


class DatabaseUnavailable(RenalcastError):
    code = "database-unavailable"

    def __init__(self, cause: str, *, disconnected: bool = False) -> None:
        super().__init__(f"the database is unavailable: {cause}")
        self.cause = cause
        self.disconnected = disconnected


class Database:
    """Opening applies pending migrations. Commands use `begin`, and the server `run`."""

    def __init__(self, url: str | None, timeout_s: float | None = None) -> None:
        self.engine = create_engine(url, timeout_s)
        self._timeout_s = timeout_s
        self._threads = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="database")
        with _as_unavailable():
            schema.upgrade(self.engine)
        is_sqlite = self.engine.dialect.name == "sqlite"
        self._file = _file_identity(self.engine.url) if is_sqlite else None

    @contextmanager
    def begin(self) -> Iterator[sa.Connection]:
        """A transaction, committed on leaving."""
        with _as_unavailable(), self.engine.begin() as connection:
            yield connection

    async def run(
        self, work: Callable[Concatenate[sa.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Commit `work(connection, ...)` on a thread, within the time limit."""
        line = _Line()

        def attempt() -> T:
            with _as_unavailable(), self.engine.connect() as connection, line.held(connection):
                result = work(connection, *args, **kwargs)
                connection.commit()
                # SQLite goes on confirming commits to a file that nobody can open again.
                if self._file and self._file != _file_identity(self.engine.url):
                    raise DatabaseUnavailable(
                        "its file was removed or replaced; restart the service"
                    )
                return result

        def transact() -> T:
            try:
                return attempt()
            except DatabaseUnavailable as error:
                if line.is_cut or not error.disconnected:
                    raise
            # The pooled connection died while idle, as after a restart of the database.
            return attempt()

        try:
            async with asyncio.timeout(self._timeout_s):
                return await asyncio.get_running_loop().run_in_executor(self._threads, transact)
        except TimeoutError:
            line.cut()
            # The idle connections went the same way, and each would cost another wait.
            self._threads.submit(self.engine.dispose)
            raise DatabaseUnavailable(f"no reply in {self._timeout_s:g} s") from None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.engine.dispose()


def insert_if_absent(connection: sa.Connection, table: sa.Table, **values: Any) -> bool:
    """Insert a row unless its key is taken. Of replicas that race, exactly one gets True."""
    dialect = postgresql if connection.dialect.name == "postgresql" else sqlite
    statement = dialect.insert(table).values(values).on_conflict_do_nothing()
    return connection.execute(statement.returning(*table.primary_key)).first() is not None


def _file_identity(url: sa.URL) -> tuple[int, int] | None:
    try:
        status = Path(str(url.database)).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


class _Line:
    """Lets one thread hang up the connection that another is waiting on.

    No setting of Postgres or TCP ends the wait on a peer that stays connected and says nothing.
    """

    def __init__(self) -> None:
        self.is_cut = False
        self._socket: socket.socket | None = None

    @contextmanager
    def held(self, connection: sa.Connection) -> Iterator[None]:
        if self.is_cut:
            raise DatabaseUnavailable("the caller has stopped waiting")
        if connection.dialect.name != "postgresql":
            yield
            return
        driver: Any = connection.connection.driver_connection
        with socket.socket(fileno=socket.dup(driver.fileno())) as self._socket:
            yield

    def cut(self) -> None:
        self.is_cut = True
        if self._socket:
            with suppress(OSError):  # The work ended just now.
                self._socket.shutdown(socket.SHUT_RDWR)


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        # Later lines of a Postgres message can quote the row.
        cause = str(error.orig).partition("\n")[0]
        raise DatabaseUnavailable(cause, disconnected=error.connection_invalidated) from error
