"""The service beside a textbook GPyTorch service and a canned answer, over HTTP into Postgres.

    python -m benchmarks.serving [--cohort DIR] [--seconds 3]

Each server is one process. Contenders take turns, so that a busy machine slows them alike.
"""

import argparse
import asyncio
import itertools
import json
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import uvloop

from benchmarks.workloads import DEFAULT_COHORT, Size, long_stays, request_of
from renalcast.forecasts.request import MAX_PLANS
from tests.postgres import Postgres
from tests.servers import RENALCAST, ServerProcess, new_key

TYPICAL = Size()
MANY_PLANS = min(10 * TYPICAL.plans, MAX_PLANS)
SIZES = {
    "Small: 3 results, 1 plan, 25 points": Size(3, 0, 1, 24),
    "Typical: 30 results, 4 sessions, 2 plans, 73 points": TYPICAL,
    "Ten times the history": replace(TYPICAL, results=300, sessions=40),
    f"{MANY_PLANS} plans": replace(TYPICAL, plans=MANY_PLANS),
    "Ten times the points": replace(TYPICAL, step_hours=0.1),
}
FIVE_SIGNALS = replace(TYPICAL, plans=6, horizon_hours=168, all_signals=True)
CALLERS, ROUND_PATIENTS, TURNS = 32, 500, 3


@dataclass(frozen=True)
class Target:
    port: int
    path: str = "/v1/forecasts"
    headers: dict = field(default_factory=dict)


class Caller:
    """A bare HTTP client. A library's own work would take much of the two cores being measured."""

    def __init__(self, target):
        self._port = target.port
        headers = {"Host": "127.0.0.1", "Content-Type": "application/json", **target.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._head = f"POST {target.path} HTTP/1.1\r\n{lines}".encode()

    async def __aenter__(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_):
        self._writer.close()

    async def post(self, body):
        """The reply, and the milliseconds it took."""
        started = time.perf_counter()
        self._writer.write(b"%bContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body))
        head = await self._reader.readuntil(b"\r\n\r\n")
        reply = await self._reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        assert head.split()[1] == b"200", reply
        return reply, 1000 * (time.perf_counter() - started)


async def one_caller(contenders, seconds):
    """The median milliseconds of each (target, bodies), taking turns a few requests at a time."""
    times, deadline = [[] for _ in contenders], time.monotonic() + seconds
    while time.monotonic() < deadline:
        first = len(times[0])
        for (target, bodies), taken in zip(contenders, times, strict=True):
            async with Caller(target) as caller:
                turn = [await caller.post(bodies[n % len(bodies)]) for n in range(first, first + 6)]
            taken += [ms for _, ms in turn[1:]]  # The first opens the connection and fills caches.
    return [median(taken) for taken in times]


async def many_callers(target, bodies, seconds):
    """Answers a second, and the milliseconds of each."""
    started, times, waiting = time.monotonic(), [], itertools.cycle(bodies)

    async def call():
        async with Caller(target) as caller:
            while time.monotonic() < started + seconds:
                times.append((await caller.post(next(waiting)))[1])

    await asyncio.gather(*(call() for _ in range(CALLERS)))
    return len(times) / (time.monotonic() - started), times


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


async def measure(server, ours, peer, limit, stays, seconds):
    def bodies_of(size):
        return [json.dumps(request_of(stay, size)).encode() for stay in stays]

    async def can(body):
        async with Caller(ours) as caller:
            answer, _ = await caller.post(body)
        httpx.put(f"http://127.0.0.1:{limit.port}/canned", content=answer).raise_for_status()

    def report(work, figures, unit, verdict):
        shown = [f"{figure:,.{1 if figure < 100 else 0}f}{unit}" for figure in figures]
        row(work, *shown, verdict, f"{server.peak_memory_mb():.0f} MB")

    for work, size in SIZES.items():
        bodies = bodies_of(size)
        await can(bodies[0])
        times = await one_caller([(target, bodies) for target in (ours, peer, limit)], seconds)
        report(work, times, " ms", f"{times[1] / times[0]:.1f}×")

    typical, five = bodies_of(TYPICAL), bodies_of(FIVE_SIGNALS)
    await can(five[0])
    times = await one_caller([(ours, five), (peer, typical), (limit, five)], seconds)
    work = "Five signals, 14 days of hourly urine, 6 plans, 168 h (peer: typical)"
    report(work, times, " ms", f"{times[1] / times[0]:.1f}×")

    await can(typical[0])
    turns = [
        [await many_callers(target, typical, seconds / TURNS) for target in (ours, peer, limit)]
        for _ in range(TURNS)
    ]
    rates = [median(turn[n][0] for turn in turns) for n in range(3)]
    middle, tail = np.percentile([ms for turn in turns for ms in turn[0][1]], [50, 99])
    verdict = f"{rates[0] / rates[1]:.1f}×; p99 is {tail / middle:.1f}× the median"
    report(f"{CALLERS} callers, typical", rates, "/s", verdict)

    patients = itertools.islice(itertools.cycle(typical), ROUND_PATIENTS)
    batch, turns = b'{"requests":[%b]}' % b",".join(patients), []
    for _ in range(TURNS):
        async with Caller(replace(ours, path="/v1/forecasts/batch")) as caller:
            reply, ms = await caller.post(batch)
        assert all("plans" in result for result in json.loads(reply)["results"])
        singly = await one_caller([(peer, typical), (limit, typical)], seconds / TURNS)
        turns.append([ms / ROUND_PATIENTS, *singly])
    times = np.median(turns, axis=0)
    report(f"A batch of {ROUND_PATIENTS}, per patient", times, " ms", f"{times[1] / times[0]:.1f}×")


def seconds_of(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def report_start_up(database_url):
    def run(*command):
        return seconds_of(lambda: subprocess.run(command, check=True, capture_output=True))

    def start():
        with ServerProcess(database_url) as server:
            return seconds_of(server.wait_until_ready)

    turns = [
        (run(sys.executable, "-c", "import torch, gpytorch"), start(), run(RENALCAST, "--help"))
        for _ in range(2)
    ]
    imports, ready, usage = np.min(turns, axis=0)
    print(f"\nReady to serve in {ready:.1f} s, {ready / imports:.2f}× the {imports:.1f} s", end=" ")
    print(f"of importing torch and GPyTorch. `renalcast --help` takes {usage:.2f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohort", type=Path, help="by default MIMIC-IV's demo, or simulated")
    parser.add_argument("--seconds", type=float, default=3, help="for each row")
    options = parser.parse_args()
    cohort = options.cohort or (DEFAULT_COHORT if DEFAULT_COHORT.is_dir() else None)
    stays = long_stays(cohort)
    print(f"Requests from {len(stays)} stays of {cohort.name if cohort else 'a simulated ward'}.\n")
    row("Work", "renalcast", "Textbook peer", "Canned answer", "Speed-up", "Worker's peak so far")
    row(*["---"] * 6)
    with Postgres() as postgres:
        url, textbook = postgres.new_database(), (sys.executable, "-m", "benchmarks.textbook")
        key = new_key(url, "benchmark", "forecast")
        with ServerProcess(url) as server, ServerProcess(url, command=textbook) as other:
            ours = Target(server.wait_until_ready().port, headers=key)
            peer = Target(other.wait_until_ready().port)
            limit = replace(peer, path="/canned")
            uvloop.run(measure(server, ours, peer, limit, stays, options.seconds))
        report_start_up(url)


if __name__ == "__main__":
    main()
