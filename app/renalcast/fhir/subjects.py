"""Whose resource is it? One patient is chosen, and two are never merged."""

from collections import defaultdict
from urllib.parse import unquote

from renalcast.errors import InvalidRequest
from renalcast.fhir.elements import items, part, server_of, text
from renalcast.fhir.entries import Entry

NOBODY = ""
NOT_A_PATIENT = "?"


class UnknownPatient(InvalidRequest):
    """The patient asked for is not the one, or not the only one, that the resources describe."""


class Subjects:
    """Sorts the many spellings of a reference into people, and picks the one asked for."""

    def __init__(
        self, patients: list[Entry], facts: list[Entry], wanted: str | None, home_server: str = ""
    ) -> None:
        self._references: dict[tuple[str, str], str] = {}
        self._aliases = _aliases_of(patients)
        mentioned = {self._name_in(entry) for entry in facts} - {NOBODY, NOT_A_PATIENT}
        self._ids = {name: _id_in(name) for name in mentioned}
        self._ids |= {_own_name(entry): entry.id for entry in patients if entry.container is None}
        homes = {entry.server for entry in (*patients, *facts)} | {home_server}
        self._people = _people(self._ids, mentioned, homes)
        self._chosen = self._choose(wanted, home_server)
        self._anyone_named = bool(mentioned)
        self.patient_id = self._ids.get(self._chosen) or wanted
        self.patients = [e for e in patients if self._people.get(_own_name(e)) == self._chosen]

    def is_ours(self, entry: Entry) -> bool:
        return self._people.get(self._name_in(entry)) == self._chosen or (
            not self._anyone_named and self.is_unclaimed(entry) and len(self._ids) <= 1
        )

    def may_be_ours(self, entry: Entry) -> bool:
        return self.is_ours(entry) or self.is_unclaimed(entry)

    def is_unclaimed(self, entry: Entry) -> bool:
        return self._name_in(entry) == NOBODY

    def _name_in(self, entry: Entry) -> str:
        subject = part(entry.resource.get("subject"))
        written = text(subject.get("reference"))
        # Nearly every resource spells its subject in the same way.
        if (name := self._references.get((written, entry.server))) is not None:
            return name
        if not subject and entry.container is not None:
            return self._name_in(entry.container)
        if not written:
            name = _identifier_name(part(subject.get("identifier")))
            return self._aliases.get(name, name)
        target = entry.resolve(subject)
        if "?identifier=" in written:
            target = "identifier " + unquote(written.partition("?identifier=")[2])
        name = self._aliases.get(target, target if _may_be_patient(target) else NOT_A_PATIENT)
        if not written.startswith("#"):
            self._references[written, entry.server] = name
        return name

    def _choose(self, wanted: str | None, home_server: str) -> str:
        people = set(self._people.values())
        if wanted is None or not people:
            if len(people) > 1:
                raise UnknownPatient(
                    "bundle",
                    f"holds the records of {len(people)} patients; send one patient's, or name "
                    "one in patient.id",
                )
            return next(iter(people), NOBODY)
        found = {self._people[name] for name, id_ in self._ids.items() if wanted in (name, id_)}
        if len(found) > 1 and (at_home := self._people.get(f"{home_server}Patient/{wanted}")):
            return at_home
        if len(found) != 1:
            problem = (
                "fits several patients, on different servers; give the full URL of one"
                if found
                else "is not the id of any patient in these records"
            )
            raise UnknownPatient("patient.id", problem)
        return found.pop()


def _own_name(patient: Entry) -> str:
    if patient.container is not None:
        # Each resource carries its own copy, so only an identifier can show that two are one.
        identifiers = map(_identifier_name, items(patient.resource.get("identifier")))
        return next(filter(None, identifiers), patient.names[0])
    return patient.names[0] if patient.names else patient.path


def _aliases_of(patients: list[Entry]) -> dict[str, str]:
    """Every name that points at exactly one Patient."""
    owners = defaultdict(set)
    for entry in patients:
        identifiers = map(_identifier_name, items(entry.resource.get("identifier")))
        for alias in filter(None, [*entry.names, *identifiers]):
            owners[alias].add(_own_name(entry))
    aliases = {alias: names.pop() for alias, names in owners.items() if len(names) == 1}
    return aliases | {entry.names[0]: _own_name(entry) for entry in patients if entry.names}


def _identifier_name(identifier: dict[str, object]) -> str:
    value = text(identifier.get("value"))
    return value and f"identifier {text(identifier.get('system'))}|{value}"


def _may_be_patient(target: str) -> bool:
    resource_type, slash, _ = target.removeprefix(server_of(target)).partition("/")
    return not slash or resource_type == "Patient" or target.startswith("identifier ")


def _id_in(name: str) -> str:
    if name.startswith("identifier ") or "#" in name:
        return ""
    return name.removeprefix("urn:uuid:").rpartition("/")[2]


def _people(ids: dict[str, str], mentioned: set[str], homes: set[str]) -> dict[str, str]:
    """One name for each person. Equal ids on different servers are different people."""
    people = {name: name for name in ids}
    namesakes = defaultdict(list)
    for name, id_ in ids.items():
        if id_:
            namesakes[id_].append(name)
    for names in namesakes.values():
        local = [name for name in names if not server_of(name)]
        if sum(name.startswith("urn:") for name in local) > 1:
            continue
        # A reference with no server means the one that these records came from.
        is_bound = not mentioned.isdisjoint(local)
        served = [n for n in names if server_of(n) and (server_of(n) in homes or not is_bound)]
        same = local + served if len(served) == 1 else local
        people |= dict.fromkeys(same, same[-1] if same else NOBODY)
    return people
