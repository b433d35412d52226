"""The EHR's doors over HTTP: a hook against its 500 ms, and a Bundle against its JSON parse."""

import gc
import json
import statistics
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

import httpx
import orjson
import psutil

from renalcast.fhir.bulk import import_bulk
from tests.api.cds.ehr import RUNNING_CRRT, SERVICE, call
from tests.builders import KIDNEY, at
from tests.fhir.resources import POTASSIUM, URINE, bundle, coded, observation, patient
from tests.servers import ServerProcess

KIDNEY_TESTS = [
    ("2160-0", 2.4, "mg/dL"),
    ("3094-0", 48, "mg/dL"),
    (POTASSIUM, 4.4, "mmol/L"),
    ("1963-8", 22, "mmol/L"),
    *[(URINE, 20, "mL")] * 6,
]
OTHER_TESTS = [("8867-4", 88, "/min"), ("9279-1", 18, "/min"), ("718-7", 9.1, "g/dL")]


def charted(number, hour, test, subject="a17"):
    """With the fields that an EHR's Observations carry: about 750 bytes."""
    code, value, unit = test
    name = str(uuid.UUID(int=number))
    category = coded("laboratory", "http://terminology.hl7.org/CodeSystem/observation-category")
    return observation(
        hour,
        value,
        unit=unit,
        id=name,
        meta={"lastUpdated": at(hour)},
        identifier=[{"system": "https://ehr.example.org/results", "value": str(number)}],
        category=[category],
        code=coded(code, display=f"Test {code}"),
        subject={"reference": f"Patient/{subject}"},
        encounter={"reference": "Encounter/1"},
        issued=at(hour),
    )


def chart(count, relevant):
    """Ten kidney entries every six hours, going back as far as it takes, among other tests."""
    entries = []
    for n in range(count):
        tests, hour = (KIDNEY_TESTS, -0.6 * n) if n < relevant else (OTHER_TESTS, -0.1 * n)
        resource = charted(n, hour, tests[n % len(tests)])
        url = f"https://ehr.example.org/fhir/Observation/{resource['id']}"
        entries.append({"fullUrl": url, "resource": resource})
    return entries


def measure(work, repeats, process=None):
    """The median wall time, and the mean CPU time of `process` (by default this one), in ms."""
    process, walls = process or psutil.Process(), []
    work()
    before = sum(process.cpu_times()[:2])
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        walls.append(time.perf_counter() - started)
    cpu = (sum(process.cpu_times()[:2]) - before) / repeats
    return 1000 * statistics.median(walls), 1000 * cpu


def poster(client, path, document):
    body = orjson.dumps(document)
    return body, lambda: client.post(path, content=body).raise_for_status()


def time_hooks(client, server):
    print("| Hook (limit: 500 ms) | Median, ms | Server CPU, ms |\n| --- | --- | --- |")
    for count in (50, 500, 5000):
        _, post = poster(client, SERVICE, call(labs=bundle(*chart(count, count))))
        assert post().json()["cards"]
        wall, cpu = measure(post, 30 if count < 5000 else 5, server)
        print(f"| {count:,} observations | {wall:.0f} | {cpu:.0f} |")


def time_bundles(client, server):
    print("\n| Bundle | Median, ms | Server CPU, ms | × `json.loads` | × `orjson.loads` |")
    print("| --- " * 5 + "|")
    for count, relevant in ((2_600, 100), (26_000, 1_000), (26_000, 26_000)):
        sent = bundle(patient(), RUNNING_CRRT, *chart(count, relevant))
        body, post = poster(client, "/v1/fhir/forecasts", {"bundle": sent, "as_of": at(0)})
        del sent
        gc.freeze()  # Or this program's own objects would slow the parsers, and flatter the ratio.
        repeats = 3 if count > 10_000 else 20
        wall, cpu = measure(post, repeats, server)
        parses = [measure(partial(each.loads, body), repeats)[1] for each in (json, orjson)]
        label = f"{len(body) / 1e6:.0f} MB, {relevant:,} of {count:,} entries relevant"
        ratios = " | ".join(f"{cpu / parse:.1f}" for parse in parses)
        print(f"| {label} | {wall:.0f} | {cpu:.0f} | {ratios} |")


def parse_lines(path):
    with path.open("rb") as file:
        for line in file:
            json.loads(line)


def time_import(folder):
    print("\n| Bulk import | CPU, ms | × `json.loads` of each line |\n| --- | --- | --- |")
    tests = KIDNEY_TESTS + OTHER_TESTS * 10
    for count in (10_000, 100_000):
        with (export := folder / "Observation.ndjson").open("wb") as file:
            for n in range(count):
                resource = charted(n, -0.1 * (n % 1000), tests[n % len(tests)], f"p{n // 1000}")
                file.write(orjson.dumps(resource) + b"\n")
        repeats = 100_000 // count
        cpu = measure(partial(import_bulk, export, KIDNEY), repeats)[1]
        parse = measure(partial(parse_lines, export), repeats)[1]
        print(f"| {count:,} lines, a quarter relevant | {cpu:.0f} | {cpu / parse:.1f} |")


def main():
    with tempfile.TemporaryDirectory() as folder:
        with ServerProcess(f"sqlite:///{folder}/bench.sqlite", "--no-auth") as server:
            process = psutil.Process(server.wait_until_ready().process.pid)
            with httpx.Client(base_url=server.url, timeout=120) as client:
                time_hooks(client, process)
                time_bundles(client, process)
        time_import(Path(folder))


if __name__ == "__main__":
    main()
