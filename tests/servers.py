"""Real servers on loopback: on a thread, which is quick, or as the command in its own process."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import uvicorn

from renalcast.audit.database import Database
from renalcast.audit.keys import create_key
from tests.postgres import free_port

RENALCAST = Path(sys.executable).with_name("renalcast")


def wait_for(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s"
        time.sleep(0.02)
    return result


def new_key(database_url, name, *scopes, **limits):
    """Request headers that carry a new key."""
    database = Database(database_url)
    with database.begin() as connection:
        secret = create_key(connection, name, scopes, **limits)
    database.close()
    return {"Authorization": f"Bearer {secret}"}


def half_sent(url, key, length=9):
    """A connection whose forecast request was admitted, and whose body is still to come."""
    caller = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30)
    caller.sendall(
        f"POST /v1/forecasts HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {length}\r\n"
        f"Expect: 100-continue\r\nAuthorization: {key['Authorization']}\r\n\r\n".encode()
    )
    assert b" 100 " in caller.recv(100)
    return caller


@contextmanager
def served(app):
    """Yields the URL at which `app` is served."""
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(10)


class ServerProcess:
    """`renalcast serve`, or another `command` that takes --port. Use it in a `with` block."""

    def __init__(self, database_url, *arguments, command=(RENALCAST, "serve"), **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [*command, "--port", str(self.port), *arguments]
        settings = {"database_url": database_url, **settings}
        self._environment = {f"RENALCAST_{name.upper()}": str(v) for name, v in settings.items()}

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile("a")
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._log.close()

    def start(self):
        environment = os.environ | self._environment
        self.process = subprocess.Popen(
            self._command, env=environment, stdout=self._log, stderr=self._log
        )

    def wait_until_ready(self):
        with httpx.Client(base_url=self.url, timeout=120) as client:

            def is_ready():
                assert self.process.poll() is None, self.log()
                with suppress(httpx.TransportError):
                    return client.get("/readyz").is_success

            wait_for(is_ready, 120)
        return self

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self.process.poll() is None:
            workers = psutil.Process(self.process.pid).children()
            for process in [self.process, *workers]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()

    def log(self):
        return Path(self._log.name).read_text()

    def memory_mb(self):
        return psutil.Process(self.process.pid).memory_info().rss / 2**20

    def peak_memory_mb(self):
        """Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 2**10
