"""Long runs. Each prints its figures, which `pytest -m slow -s` shows."""

import http.client
import itertools
import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
import sqlalchemy as sa

from renalcast.audit.purge import select_for_purge
from renalcast.audit.records import find_answer
from renalcast.audit.search import Criteria, search
from renalcast.audit.tables import records
from renalcast.forecasts import request as limits
from tests.builders import KIDNEY, SESSION, STOP, body, result, results
from tests.operations.callers import Callers
from tests.servers import ServerProcess, new_key

pytestmark = pytest.mark.slow

MB = 2**20


def test_memory_is_flat_over_50_000_requests(postgres_url):
    numbers = itertools.count()

    def varied():
        n = next(numbers)
        history = results([1 + (n * k) % 97 / 50 for k in range(1 + n % 9)], last=-(n % 601) / 100)
        plans = [STOP, {**SESSION, "name": f"plan {n}"}]
        return body(history, patient={"id": f"p{n}"}, plans=plans, horizon_hours=12 + n % 61)

    key, memory_mb = new_key(postgres_url, "ward", "forecast"), []
    with ServerProcess(postgres_url) as server, Callers(server.port, key, 16, varied) as callers:
        for _ in range(10):
            callers.wait_for_answers(5000)
            memory_mb.append(round(server.memory_mb()))
    print(f"MB after each 5,000 requests: {memory_mb}")
    assert callers.refusals == []
    assert max(memory_mb[5:]) < 1.03 * max(memory_mb[:3])
    assert max(memory_mb) < 600


def over_each_limit():
    def encoded(**fields):
        return json.dumps(body(**fields)).encode()

    def padded(value, count):
        return b'{"requests":[%b0]}' % (value * count)

    single, batch = "/v1/forecasts", "/v1/forecasts/batch"
    too_many = [result(-1, 1.0)] * (limits.MAX_MEASUREMENTS + 1)
    return {
        "body size": (single, bytes(9 * MB)),
        "large body size": (batch, bytes(65 * MB)),
        "values": (single, padded(b"{},", 2 * MB)),
        "values in a large body": (batch, padded(b"{},", 20 * MB)),
        "most values allowed": (batch, padded(b'"abcdefghijkl",', 4_000_000)),
        "unknown fields": (single, json.dumps(dict.fromkeys(range(500_000), 0)).encode()),
        "nesting": (single, b"[" * 200_000),
        "nesting in a large body": (batch, b"[" * 2_000_000),
        "batch length": (batch, padded(b"{},", 2001)),
        "measurements": (single, encoded(measurements=too_many)),
        "plans": (single, encoded(plans=[STOP] * (limits.MAX_PLANS + 1))),
        "points": (single, encoded(step_hours=1e-9)),
        "horizon": (single, encoded(horizon_hours=1e9)),
    }


def largest_request():
    step = 8000 / limits.MAX_MEASUREMENTS
    history = [result(-n * step, 2 + n % 10 / 10) for n in range(limits.MAX_MEASUREMENTS)]
    plans = [{**SESSION, "name": str(n)} for n in range(16)]
    options = {"horizon_hours": 168, "step_hours": 0.1, "signals": list(KIDNEY.signals)}
    return json.dumps(body(history, plans=plans, **options)).encode()


def timed(port, path, content=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    started = time.monotonic()
    connection.request("POST" if content else "GET", path, content)
    reply = connection.getresponse()
    reply.read()
    return reply.status, time.monotonic() - started


def test_limits_hold_under_a_memory_cap(postgres_url):
    with ServerProcess(postgres_url, "--no-auth") as server, ThreadPoolExecutor(1) as thread:
        process = psutil.Process(server.wait_until_ready().process.pid)
        cap = process.memory_info().data + 1500 * MB
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        for name, (path, content) in over_each_limit().items():
            status, seconds = timed(server.port, path, content)
            print(f"{name}: {status} in {seconds:.2f} s; peak {server.peak_memory_mb():.0f} MB")
            assert status in (413, 422), name

        largest, waits = thread.submit(timed, server.port, "/v1/forecasts", largest_request()), []
        while not largest.done():
            waits.append(timed(server.port, "/healthz")[1])
            time.sleep(0.01)
        status, seconds = largest.result()
        print(f"largest request: {seconds:.1f} s; slowest health check {max(waits):.2f} s")
        print(f"peak memory: {server.peak_memory_mb():.0f} MB")
        assert status == 200
        assert max(waits) < seconds / 2
        assert httpx.post(f"{server.url}/v1/forecasts", json=body()).status_code == 200


def fill(connection, count):
    """A record a minute, for 20,000 patients, made inside the database for speed."""
    time_of_n = {
        "sqlite": "strftime('%Y-%m-%d %H:%M:%S.000000', '2024-01-01', n || ' minutes')",
        "postgresql": "timestamptz '2024-01-01 00:00Z' + n * interval '1 minute'",
    }[connection.dialect.name]
    statement = f"""
        INSERT INTO records (id, at, caller, door, outcome, patient_id, what_if, request, response)
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count)
        SELECT 'id' || n, {time_of_n}, 'caller' || (n % 7), 'test',
            CASE WHEN n % 5000 = 0 THEN 'refused' ELSE 'answered' END,
            'patient' || (n / 50), false, :filler, :filler
        FROM numbers"""
    connection.execute(sa.text(statement), {"count": count, "filler": "x" * 100})


def test_searches_use_indexes_at_a_million_records(database):
    with database.begin() as connection:
        fill(connection, 1_000_000)
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")  # As autovacuum does. Nothing does in SQLite.
    spring = datetime(2024, 4, 1, tzinfo=UTC)
    day = {"since": spring, "until": spring + timedelta(1)}
    patient = {"patient_id": "patient77"}
    searches = [{}, patient, {"caller": "caller3"}, {"outcome": "refused"}, day]
    searches += [{"caller": "caller3", **day}, {"caller": "caller3", **patient}]
    searches += [{"outcome": "answered", **patient}, {"outcome": "refused", "caller": "caller3"}]

    def milliseconds(work, *arguments):
        with database.begin() as connection:
            times = []
            for _ in range(3):
                started = time.perf_counter()
                assert work(connection, *arguments)
                times.append(1000 * (time.perf_counter() - started))
        return min(times)

    def first_page(connection, criteria, cursor=None):
        return search(connection, Criteria(**criteria), 100, cursor).records

    scan = sa.select(sa.func.count()).where(records.c.door == "test")
    scan_ms = milliseconds(lambda connection: connection.scalar(scan))
    timings = {str(Criteria(**each)): milliseconds(first_page, each) for each in searches}
    timings["deep page"] = milliseconds(first_page, {}, f"{spring.timestamp():.0f}000000-1")
    timings["by id"] = milliseconds(find_answer, "id123456")
    timings["purge preview"] = milliseconds(select_for_purge, Criteria(**patient))
    print(f"scan {scan_ms:.0f} ms;", {name: round(ms, 1) for name, ms in timings.items()})
    assert max(timings.values()) < scan_ms / 3
