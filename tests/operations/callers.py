"""A bounded load on a local server, which remembers every answer it was given."""

import hashlib
import http.client
import json
import threading
import time

import sqlalchemy as sa

from renalcast.audit.database import Database
from renalcast.audit.tables import records
from tests.builders import on_crrt
from tests.servers import wait_for

_LONGEST_RUN_S = 1800


class Callers:
    """Use it in a `with` block. `make_body` is called for each request."""

    def __init__(self, port, headers, count=8, make_body=on_crrt):
        self.delivered = {}
        # The status, Retry-After and seconds of each reply that was not an answer.
        self.refusals = []
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._call, args=(port, headers, make_body), daemon=True)
            for _ in range(count)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def wait_for_answers(self, count):
        goal = len(self.delivered) + count
        wait_for(lambda: len(self.delivered) >= goal, 60 + count / 10)

    def missing_from(self, database_url):
        """The ids of delivered answers that are not on record, byte for byte."""
        database = Database(database_url)
        query = sa.select(records.c.id, records.c.response).where(records.c.outcome == "answered")
        with database.begin() as connection:
            stored = {id: _digest(text.encode()) for id, text in connection.execute(query)}
        database.close()
        return [id for id, digest in self.delivered.items() if stored.get(id) != digest]

    def _call(self, port, headers, make_body):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        deadline = time.monotonic() + _LONGEST_RUN_S
        while not self._stopping.is_set() and (started := time.monotonic()) < deadline:
            try:
                connection.request("POST", "/v1/forecasts", json.dumps(make_body()), headers)
                reply = connection.getresponse()
                content = reply.read()
            except (OSError, http.client.HTTPException):
                connection.close()
            else:
                if reply.status == 200:
                    self.delivered[json.loads(content)["id"]] = _digest(content)
                    continue
                seconds = time.monotonic() - started
                self.refusals.append((reply.status, reply.getheader("retry-after"), seconds))
            time.sleep(0.05)
        connection.close()


def _digest(content):
    return hashlib.sha256(content).digest()
