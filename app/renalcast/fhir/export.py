"""A bulk export's NDJSON, read once and handed over one patient at a time.

Relevant lines wait in an unnamed scratch file, so memory holds only where each of them is.
"""

import codecs
import gzip
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import orjson

from renalcast.cohorts.tables import Tally
from renalcast.errors import InvalidCohort
from renalcast.fhir.codes import CodeTable
from renalcast.fhir.elements import Resource, items, part, text, unversioned
from renalcast.fhir.entries import REVISED, Collector, reports_failure
from renalcast.fhir.omissions import NO_PATIENT

MAX_LINE_BYTES = 64 * 2**20
_ENDINGS = (".ndjson", ".ndjson.gz", ".jsonl", ".jsonl.gz")


class Export:
    def __init__(self, codes: CodeTable, scratch: IO[bytes], tally: Tally) -> None:
        self._codes, self._scratch, self._tally = codes, scratch, tally
        self._selector = Collector(codes)
        self._offsets: defaultdict[str, array[int]] = defaultdict(partial(array, "Q"))
        # A revision may have moved to another patient, or name none, and still withdraws.
        self._revisions: defaultdict[str, list[int]] = defaultdict(list)
        self._deleted: set[str] = set()
        self._size = 0
        self.has_procedures = False

    def read(self, source: Path, announce: Callable[[str], object]) -> None:
        found = [source] if source.is_file() else sorted(source.rglob("*"))
        files = [path for path in found if path == source or path.name.lower().endswith(_ENDINGS)]
        if not files:
            raise InvalidCohort(f"{source}: holds no .ndjson or .ndjson.gz file")
        for path in files:
            announce(f"Reading {path.name}")
            self.has_procedures |= "procedure" in path.name.lower()
            for number, line, resource in _resources(path):
                if reports_failure(resource):
                    raise InvalidCohort(
                        f"{path}, line {number}: the export reports an error, so dialysis may be "
                        "missing from it; export again, or check the error and remove this file"
                    )
                self._add(resource, line)

    def patients(self) -> Iterator[tuple[str, Collector]]:
        """Each patient's id and entries. An entry whose path is empty is only a revision."""
        for patient_id in sorted(self._offsets):
            collected, offsets = Collector(self._codes), self._offsets[patient_id]
            revisions: set[int] = set()
            for resource in map(self._load, offsets):
                if _name(resource) in self._deleted:
                    self._tally.left_out[f"{resource['resourceType']}: it was deleted"] += 1
                    continue
                collected.add(resource, _name(resource))
                revisions.update(self._revisions.get(_name(resource), ()))
            for offset in sorted(revisions.difference(offsets)):
                collected.add(self._load(offset), "")
            yield patient_id, collected

    def _add(self, resource: Resource, line: bytes) -> None:
        resource_type = text(resource.get("resourceType"))
        self.has_procedures |= resource_type == "Procedure"
        if resource_type == "Bundle":
            self._add_bundle(resource)
            return
        if self._selector.select(resource) is None:
            self._tally.left_out[f"{resource_type[:40]}: it is unrelated to the kidneys"] += 1
            return
        if resource.get("status") in REVISED and "id" in resource:
            self._revisions[_name(resource)].append(self._size)
        if patient_id := _patient_id(resource):
            self._offsets[patient_id].append(self._size)
        else:
            self._tally.left_out[f"{resource_type}: {NO_PATIENT}"] += 1
        self._size += self._scratch.write(line + b"\n")

    def _add_bundle(self, bundle: Resource) -> None:
        """An incremental export lists what was deleted as transactions."""
        for item in items(bundle.get("entry")):
            request, resource = part(item.get("request")), part(item.get("resource"))
            if request.get("method") == "DELETE":
                self._deleted.add(text(request.get("url")))
            elif resource:
                self._add(resource, orjson.dumps(resource))

    def _load(self, offset: int) -> Resource:
        self._scratch.seek(offset)
        resource: Resource = orjson.loads(self._scratch.readline())
        return resource


def _name(resource: Resource) -> str:
    return f"{resource['resourceType']}/{text(resource.get('id'))}"


def _patient_id(resource: Resource) -> str:
    if resource["resourceType"] == "Patient":
        return text(resource.get("id"))
    reference = unversioned(text(part(resource.get("subject")).get("reference")))
    head, _, patient_id = reference.replace("urn:uuid:", "Patient/").rpartition("/")
    return patient_id if head.endswith("Patient") else ""


def _resources(path: Path) -> Iterator[tuple[int, bytes, Resource]]:
    """A line that cannot be read stops the import, since it might have been dialysis."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            for number, raw in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), b""), 1):
                if line := raw.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line, _parsed(line, path, number)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidCohort(f"{path}: cannot be read ({error})") from None


def _parsed(line: bytes, path: Path, number: int) -> Resource:
    try:
        resource = orjson.loads(line)
    except orjson.JSONDecodeError:
        resource = None
    if type(resource) is not dict or not text(resource.get("resourceType")):
        raise InvalidCohort(
            f"{path}, line {number}: is not a FHIR resource; each line must be one whole JSON "
            f"resource in UTF-8, of at most {MAX_LINE_BYTES // 2**20} MB"
        )
    return resource
