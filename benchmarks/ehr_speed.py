"""The EHR's doors over HTTP: a hook against its 500 ms, and a Bundle against its JSON parse."""

import gc
import json
import statistics
import tempfile
import time
import uuid
from pathlib import Path

import httpx
import orjson

from renalcast.fhir.bulk import import_bulk
from tests.api.cds.ehr import RUNNING_CRRT, SERVICE, call
from tests.builders import KIDNEY, at
from tests.fhir.resources import POTASSIUM, URINE, bundle, coded, observation, patient
from tests.servers import ServerProcess

HOOK_BUDGET_MS = 500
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


def median_ms(works, repeats):
    """Interleaved, so that a busy machine slows each alike."""
    times = [[] for _ in works]
    for _ in range(repeats + 1):
        for work, taken in zip(works, times, strict=True):
            started = time.perf_counter()
            work()
            taken.append(1000 * (time.perf_counter() - started))
    return [statistics.median(taken[1:]) for taken in times]


def poster(client, path, document):
    body = orjson.dumps(document)
    return body, lambda: client.post(path, content=body).raise_for_status()


def time_hooks(client):
    print("| Hook | Median, ms | Share of 500 ms |\n| --- | --- | --- |")
    for count in (50, 500, 5000):
        _, post = poster(client, SERVICE, call(labs=bundle(*chart(count, count))))
        assert post().json()["cards"]
        (taken,) = median_ms([post], 30 if count < 5000 else 7)
        print(f"| {count:,} observations | {taken:.1f} | {taken / HOOK_BUDGET_MS:.1%} |")


def time_bundles(client):
    print("\n| Bundle | Whole request, ms | Times `json.loads` | Times `orjson.loads` |")
    print("| --- | --- | --- | --- |")
    for count, relevant in ((2_700, 100), (27_000, 1_000), (27_000, 27_000)):
        sent = bundle(patient(), RUNNING_CRRT, *chart(count, relevant))
        body, post = poster(client, "/v1/fhir/forecasts", {"bundle": sent, "as_of": at(0)})
        del sent
        gc.freeze()  # Or this program's own objects would slow the parsers, and flatter the ratio.
        works = [post, lambda body=body: json.loads(body), lambda body=body: orjson.loads(body)]
        taken, standard, fastest = median_ms(works, 5)
        label = f"{len(body) / 1e6:.0f} MB, {relevant:,} of {count:,} entries relevant"
        print(f"| {label} | {taken:.0f} | {taken / standard:.1f} | {taken / fastest:.1f} |")


def time_import(folder):
    print("\n| Bulk import | Seconds | Times `json.loads` of each line |\n| --- | --- | --- |")
    tests = KIDNEY_TESTS + OTHER_TESTS * 10
    for count in (10_000, 100_000):
        with (export := folder / "Observation.ndjson").open("wb") as file:
            for n in range(count):
                resource = charted(n, -0.1 * (n % 1000), tests[n % len(tests)], f"p{n // 1000}")
                file.write(orjson.dumps(resource) + b"\n")

        def parse(export=export):
            with export.open("rb") as file:
                return sum(len(json.loads(line)) for line in file)

        taken, bare = median_ms([lambda export=export: import_bulk(export, KIDNEY), parse], 1)
        print(f"| {count:,} lines, a quarter relevant | {taken / 1000:.1f} | {taken / bare:.1f} |")


def main():
    with tempfile.TemporaryDirectory() as folder:
        with ServerProcess(f"sqlite:///{folder}/bench.sqlite", "--no-auth") as server:
            server.wait_until_ready()
            with httpx.Client(base_url=server.url, timeout=120) as client:
                time_hooks(client)
                time_bundles(client)
        time_import(Path(folder))


if __name__ == "__main__":
    main()
