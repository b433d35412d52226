"""The resources of a Bundle that bear on a forecast, and whether the Bundle is whole."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from renalcast.errors import InvalidRequest
from renalcast.fhir.codes import CodeTable, Concept, suggested_concept
from renalcast.fhir.elements import Resource, items, part, read_moment, server_of, text, unversioned

MAX_NESTING = 4
MODIFIED = "it has a modifierExtension, which may change its meaning"
# A later version may have lost or changed its code, and must still replace the earlier one.
REVISED = ("entered-in-error", "cancelled", "corrected", "amended", "not-done")

_CODED = ("Observation", "Procedure", "Condition")
_ALWAYS_READ = frozenset({"Patient", "Encounter", "DiagnosticReport"})
_CUT_SHORT = ("incomplete", "too-costly", "timeout", "throttled")
_TYPE = re.compile(r"(?:[A-Z][a-z]+)+")
_ID = re.compile(r"[A-Za-z0-9._-]{1,100}")


class IncompleteBundle(InvalidRequest):
    """A query behind the Bundle failed or was read only in part."""

    code = "incomplete-bundle"


@dataclass(slots=True, eq=False)
class Entry:
    """A resource, and where it was found. `concept` is None for one that only gives context."""

    resource: Resource
    type: str
    path: str
    concept: Concept | None = None
    url: str = ""
    server: str = ""
    container: "Entry | None" = None

    @property
    def id(self) -> str:
        return text(self.resource.get("id"))

    @property
    def is_fact(self) -> bool:
        """Whether it, or one of its components, has a known code."""
        return self.concept is not None or "component" in self.resource

    @property
    def doubt(self) -> str | None:
        """Why nothing in the resource can be taken at its word."""
        if self.resource.get("resourceType") != self.type:
            return "its resourceType is missing or misspelt"
        return MODIFIED if "modifierExtension" in self.resource else None

    @property
    def began(self) -> float | None:
        """The start of an Observation's or Procedure's own time, in epoch seconds."""
        resource = self.resource
        period = part(resource.get("effectivePeriod") or resource.get("performedPeriod"))
        names = ("effectiveDateTime", "effectiveInstant", "performedDateTime")
        moment = read_moment(next(filter(None, map(resource.get, names)), period.get("start")))
        return moment.first if moment else None

    @property
    def label(self) -> str:
        """Names the resource in a message, without passing on free text."""
        return f"{self.type}/{self.id}" if _ID.fullmatch(self.id) else self.type

    @property
    def names(self) -> list[str]:
        """What a resolved reference to this entry may look like."""
        if self.container is not None:
            return [f"{self.container.path}#{self.id}"]
        relative = f"{self.type}/{self.id}"
        names = [self.url] if self.url else []
        return [*names, self.server + relative, f"urn:uuid:{self.id}"] if self.id else names

    def resolve(self, reference: Any) -> str:
        """Where a Reference in this resource points; empty if it holds no literal one."""
        target = unversioned(text(part(reference).get("reference")))
        if target.startswith("#"):
            return (self.container or self).path + target.removesuffix("#")
        return target if not target or ":" in target else self.server + target


class Collector:
    """Gathers entries by type. Most of a large Bundle is unrelated, so that path is kept short."""

    def __init__(self, codes: CodeTable) -> None:
        self.entries: defaultdict[str, list[Entry]] = defaultdict(list)
        self.codes = codes
        self._suggested: dict[tuple[Any, ...], Concept | None] = {}

    def add_bundle(self, bundle: Resource, path: str, depth: int = 0) -> None:
        """Raises `IncompleteBundle` where it shows a failed query or an unread page."""
        if depth > MAX_NESTING:
            raise InvalidRequest(path, f"Bundles may be nested at most {MAX_NESTING} deep")
        listed = bundle.get("entry", [])
        if type(listed) is not list:
            raise InvalidRequest(f"{path}.entry", "must be a list")
        _check_pages(bundle, path)
        for index, item in enumerate(listed):
            if type(item) is not dict:
                continue
            if "response" in item:
                _check_response(item, f"{path}.entry[{index}]")
            resource = item.get("resource", item)
            if type(resource) is not dict:
                continue
            resource_type = resource.get("resourceType")
            if resource_type == "Bundle":
                self.add_bundle(resource, f"{path}.entry[{index}].resource", depth + 1)
            elif resource_type == "OperationOutcome":
                _check_outcome(resource, f"{path}.entry[{index}]")
            elif (entry := self.select(resource)) is not None:
                entry.path = f"{path}.entry[{index}]"
                if url := item.get("fullUrl"):
                    entry.url = unversioned(text(url))
                    entry.server = server_of(entry.url)
                self.keep(entry)

    def add(self, resource: Resource, path: str) -> None:
        if (entry := self.select(resource)) is not None:
            entry.path = path
            self.keep(entry)

    def select(self, resource: Resource) -> Entry | None:
        """The resource as an entry with no path yet, or None if it is unrelated."""
        resource_type = resource.get("resourceType")
        if type(resource_type) is not str:
            return self._mistyped(resource)
        if resource_type in _ALWAYS_READ:
            return Entry(resource, resource_type, "")
        if resource_type not in _CODED:
            return None if _TYPE.fullmatch(resource_type) else self._mistyped(resource)
        concept = self.concept_of(resource_type, resource.get("code"))
        if (
            concept is not None
            or "hasMember" in resource
            or resource.get("status") in REVISED
            or ("component" in resource and self._has_known_component(resource))
        ):
            return Entry(resource, resource_type, "", concept)
        return None

    def keep(self, entry: Entry) -> None:
        self.entries[entry.type].append(entry)
        if "contained" not in entry.resource:
            return
        for index, resource in enumerate(items(entry.resource["contained"])):
            if (inner := self.select(resource)) is not None:
                inner.path = f"{entry.path}.resource.contained[{index}]"
                inner.server, inner.container = entry.server, entry
                self.entries[inner.type].append(inner)

    def release_observations(self) -> None:
        """Once their values are read, only their ids are needed, and the rest can be freed."""
        for entry in self.entries["Observation"]:
            entry.resource = {"id": entry.id}

    def concept_of(self, resource_type: str, codeable: Any) -> Concept | None:
        if (concept := self.codes.concept_of(resource_type, codeable)) is not None:
            return concept
        try:
            key = (resource_type, codeable.get("text"), codeable["coding"][0].get("display"))
            if key not in self._suggested:
                self._suggested[key] = suggested_concept(resource_type, codeable)
            return self._suggested[key]
        except (TypeError, LookupError, AttributeError):
            return suggested_concept(resource_type, codeable)

    def _mistyped(self, resource: Resource) -> Entry | None:
        """Not to be used, but with a known code it is not to be passed over in silence either."""
        for resource_type in _CODED:
            if concept := self.codes.concept_of(resource_type, resource.get("code")):
                return Entry(resource, resource_type, "", concept)
        return None

    def _has_known_component(self, resource: Resource) -> bool:
        parts = items(resource["component"])
        return any(self.codes.concept_of("Observation", each.get("code")) for each in parts)


class Index:
    """Follows references to some entries."""

    def __init__(self, entries: list[Entry]) -> None:
        self._by_name = {name: entry for entry in entries for name in entry.names}
        self._by_id = {f"{e.type}/{e.id}": e for e in entries if e.container is None}

    def find(self, source: Entry, reference: Any) -> Entry | None:
        target = source.resolve(reference)
        if found := self._by_name.get(target):
            return found
        # With a server named on one side only, the type and id are all there is to go by.
        server = server_of(target)
        found = self._by_id.get(target.removeprefix(server))
        return found if found and not (server and found.server) else None


def next_page(bundle: Resource) -> str | None:
    links = (link for link in items(bundle.get("link")) if link.get("relation") == "next")
    return next((text(link.get("url")) for link in links), None)


def check_whole(bundle: Resource, path: str) -> None:
    """The checks of `Collector.add_bundle`, for deciding whether to ask the server again."""
    _check_pages(bundle, path)
    if type(bundle.get("entry", [])) is not list:
        raise IncompleteBundle(f"{path}.entry", "must be a list")
    for item in items(bundle.get("entry")):
        _check_outcome(part(item.get("resource")), path)


def _check_pages(bundle: Resource, path: str) -> None:
    if next_page(bundle) is not None:
        raise IncompleteBundle(
            f"{path}.link",
            "has a next page, which may hold dialysis or newer results; send the entries of "
            "every page in one Bundle, without that link",
        )
    total = bundle.get("total")
    if type(total) is int and total > _matches(bundle):
        raise IncompleteBundle(
            f"{path}.total", "counts more matches than the Bundle holds; send all of them"
        )


def _matches(bundle: Resource) -> int:
    return sum(
        part(item.get("search")).get("mode", "match") == "match"
        and part(item.get("resource")).get("resourceType") != "OperationOutcome"
        for item in items(bundle.get("entry"))
    )


def _check_response(item: Resource, path: str) -> None:
    if str(part(item["response"]).get("status")).startswith(("4", "5")):
        raise IncompleteBundle(path, "is a query that failed; run it again, or take it out")


def reports_failure(resource: Resource) -> bool:
    """Servers add harmless OperationOutcomes to their results too, such as "no matches"."""
    return resource.get("resourceType") == "OperationOutcome" and any(
        issue.get("severity") in ("error", "fatal") or issue.get("code") in _CUT_SHORT
        for issue in items(resource.get("issue"))
    )


def _check_outcome(resource: Resource, path: str) -> None:
    if reports_failure(resource):
        raise IncompleteBundle(
            path,
            "is an OperationOutcome saying that a query failed or was cut short, so dialysis or "
            "results may be missing; run the query again",
        )
