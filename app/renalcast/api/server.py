"""Runs the app under uvicorn, in one process or several."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from renalcast.api.logs import capture_library_logs, log
from renalcast.api.loopback import is_loopback
from renalcast.api.settings import InvalidSettings, Settings, read_settings
from renalcast.errors import RenalcastError


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    """Returns after SIGTERM or SIGINT, once the requests in progress are answered."""
    if settings.no_auth and not is_loopback(host):
        raise InvalidSettings(
            f"--no-auth serves only this machine, so it cannot bind to {host}. "
            "Drop it, and make a key with `renalcast keys create NAME --scope forecast`."
        )
    with _bind(host, port) as listener:
        # Being asked to stop is no failure. uvicorn calls this once it has finished its work.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if workers == 1:
            server = uvicorn.Server(_config(_load_app(settings), workers))
            _announce(listener)
            with suppress(KeyboardInterrupt):
                server.run([listener])
        else:
            _supervise(settings, listener, workers)


def worker_app() -> FastAPI:
    """The app of one of several workers, which get their settings through the environment."""
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    try:
        return _load_app(read_settings())
    except RenalcastError as error:
        log.error("cannot start", cause=str(error))
        # In a slow exit the supervisor would take it for hung, and start another.
        os._exit(STARTUP_FAILURE)


def _stop_with_supervisor() -> None:
    """Workers that outlived a killed supervisor would hold the port against its successor."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # While this copy of its pipe is open, a ping to a dying worker waits out its whole minute.
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()


def _load_app(settings: Settings) -> FastAPI:
    # Imports make many objects and no garbage, and none of them need be walked again.
    gc.disable()
    # Imported here, so that a supervisor does not hold a copy of torch.
    from renalcast.api.app import create_app
    from renalcast.cgp.tuning import tune_process

    capture_library_logs()
    tune_process()
    app = create_app(settings)
    gc.freeze()
    gc.enable()
    return app


def _supervise(settings: Settings, listener: socket.socket, workers: int) -> None:
    capture_library_logs()
    for name in ("models", "no_auth", "allow_failed_cases"):
        os.environ[f"RENALCAST_{name.upper()}"] = str(getattr(settings, name) or "")
    with TemporaryDirectory(prefix="renalcast-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        supervisor = _Supervisor(_config(f"{__name__}:worker_app", workers), [listener])
        _announce(listener)
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise RenalcastError("a worker could not start. The log above has the cause.")


def _config(app: FastAPI | str, workers: int) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        factory=isinstance(app, str),
        workers=workers,
        ws="none",
        log_config=None,
        # Its lines would hold whole URLs.
        access_log=False,
        server_header=False,
        # Longer than a usual proxy's, which must be the one to close an idle connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=60,
        timeout_worker_healthcheck=60,
    )


def _bind(host: str, port: int) -> socket.socket:
    """Finds a port that is taken before the slow imports, and not after."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InvalidSettings(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from error
    return listener


def _announce(listener: socket.socket) -> None:
    listener.listen()
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    if sys.stdout.isatty():
        print(f"Open {url}/ for the page, or {url}/docs for the API. Ctrl+C stops.")
    log.info("serving", page=f"{url}/", explorer=f"{url}/docs")
