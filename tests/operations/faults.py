"""Real ways to break a database. Each is a context manager, and mends it on leaving."""

import errno
import select
import socket
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager, suppress

from tests.servers import wait_for


class Relay:
    """A loopback TCP relay. Connections caught in a stall stay open and silent for good."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._silenced, self._is_stalled = [], set(), False
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def stalled(self):
        self._is_stalled = True
        self._silenced.update(self._sockets)
        yield
        self._is_stalled = False

    def close(self):
        for each in [self._listener, *self._sockets]:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self._sockets.append(near)
                if not self._is_stalled:
                    threading.Thread(target=self._carry, args=(near,), daemon=True).start()

    def _carry(self, near):
        with suppress(OSError, ValueError), socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([near, far], [], [])[0][0]
                if near in self._silenced:
                    return
                if not (data := source.recv(2**16)):
                    break
                (far if source is near else near).sendall(data)
        if near not in self._silenced:
            near.close()


@contextmanager
def crashed(postgres):
    postgres.crash()
    yield

    def starts():
        with suppress(subprocess.CalledProcessError):  # Until the killed processes are gone.
            postgres.start()
            return True

    wait_for(starts)


@contextmanager
def locked(sqlite_file):
    with closing(sqlite3.connect(sqlite_file, timeout=60)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def filled(small_disk):
    assert small_disk.is_mount(), "only a test's own small disk may be filled"
    ballast = small_disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(2**20))
        except OSError as error:
            assert error.errno == errno.ENOSPC
    yield
    ballast.unlink()
