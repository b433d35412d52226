"""Of several versions of one resource only the latest counts, whatever its status.

Statuses are read afterwards, so that a retraction takes the original with it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable

from renalcast.fhir.elements import codes_in, items, part, read_moment, status_of, text
from renalcast.fhir.entries import REVISED, Entry

# The order in which statuses follow each other, for versions with no other sign of their age.
_LIFE_CYCLE = (
    *("registered", "preparation", "unknown", "preliminary", "in-progress", "on-hold"),
    *("final", "stopped", "completed", "amended", "corrected"),
    *("not-done", "cancelled", "entered-in-error"),
)


def superseded(entries: list[Entry], may_be_ours: Callable[[Entry], bool]) -> set[Entry]:
    """The entries, all of one type, that a later version replaces."""
    replaced: set[Entry] = set()
    for versions in _sharing_an_id(entries):
        # A correction may move a result to another patient, but only a later one can.
        latest = latest_version(sorted(versions, key=may_be_ours))
        replaced.update(entry for entry in versions if entry is not latest)
    current = [e for e in entries if "identifier" in e.resource and e not in replaced]
    for namesakes in _sharing_an_identifier(current):
        for versions in _about_one_event(list(filter(may_be_ours, namesakes))):
            latest = latest_version(versions)
            replaced.update(entry for entry in versions if entry is not latest)
    return replaced


def _sharing_an_id(entries: list[Entry]) -> list[list[Entry]]:
    keys = [(entry.id or entry.url, entry) for entry in entries if entry.container is None]
    groups = []
    for group in _repeated([(key, entry) for key, entry in keys if key]):
        if len({entry.server for entry in group} - {""}) > 1:
            groups += _repeated([(entry.server, entry) for entry in group])
        else:
            groups.append(group)
    return groups


def _sharing_an_identifier(entries: list[Entry]) -> list[list[Entry]]:
    """Labs give all the tests on one tube its accession number, so the test must match too."""
    return _repeated(
        [
            ((value, text(identifier.get("system")), test), entry)
            for entry in entries
            if (test := _test_of(entry))
            for identifier in items(entry.resource["identifier"])
            if (value := text(identifier.get("value")))
        ]
    )


def _test_of(entry: Entry) -> str:
    if entry.concept is not None:
        return entry.concept.subject or entry.concept.name
    return " ".join(sorted(codes_in(entry.resource.get("code")))) if entry.is_fact else ""


def _about_one_event(namesakes: list[Entry]) -> list[list[Entry]]:
    """A standing order's number recurs at every draw. Only a revision may change the time."""
    originals = (entry for entry in namesakes if status_of(entry.resource) not in REVISED)
    if len({entry.began for entry in originals}) <= 1:
        return [namesakes] if namesakes else []
    return _repeated([(entry.began, entry) for entry in namesakes])


def _repeated(keyed: list[tuple[Hashable, Entry]]) -> list[list[Entry]]:
    if len(dict(keyed)) == len(keyed):
        return []
    groups = defaultdict(list)
    for key, entry in keyed:
        groups[key].append(entry)
    return [group for group in groups.values() if len(group) > 1]


def latest_version(versions: list[Entry]) -> Entry:
    """Compare by each sign of age that every version has, the surest first."""
    signs = zip(*map(_signs_of_age, versions), strict=True)
    shared = [sign for sign in signs if None not in sign]
    return versions[max(range(len(versions)), key=lambda n: [*(sign[n] for sign in shared), n])]


def _signs_of_age(entry: Entry) -> tuple[float | None, ...]:
    meta, status = part(entry.resource.get("meta")), status_of(entry.resource)
    version = text(meta.get("versionId"))
    return (
        _seconds(meta.get("lastUpdated")),
        float(version) if version.isdecimal() else None,
        _seconds(entry.resource.get("issued")),
        _LIFE_CYCLE.index(status) if status in _LIFE_CYCLE else 0,
    )


def _seconds(value: object) -> float | None:
    moment = read_moment(value)
    return moment.first if moment else None
