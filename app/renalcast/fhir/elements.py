"""FHIR's data types, read without trusting their shape: what is malformed counts as absent."""

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any

Resource = dict[str, Any]

HOUR = 3600.0
DAY = 24 * HOUR

_UCUM = "http://unitsofmeasure.org"
_PARTIAL_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d)([T ][\d:.]+)?)?)?", re.ASCII)
_NOTHING: Resource = {}


def text(value: Any) -> str:
    return value if type(value) is str else ""


def part(value: Any) -> Resource:
    return value if type(value) is dict else _NOTHING


def items(value: Any) -> list[Resource]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def number(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and abs(value) < 1e15 else None


def status_of(resource: Resource) -> str:
    return text(resource.get("status")).lower()


def codes_in(codeable: Any) -> set[str]:
    return {text(coding.get("code")) for coding in items(part(codeable).get("coding"))}


def unit_of(quantity: Resource) -> str:
    """A UCUM code is exact. In any other system, the text for people is the better guide."""
    code = text(quantity.get("code"))
    if code and quantity.get("system") == _UCUM:
        return code
    return text(quantity.get("unit")) or code


@dataclass(slots=True)
class Moment:
    """A FHIR date or time, as the span in which it lies. `first` and `last` are epoch seconds.

    `exact` is the time itself, where the chart gave one with its zone.
    """

    first: float
    last: float
    exact: datetime | None = None

    @property
    def is_day(self) -> bool:
        return self.exact is None and self.last - self.first <= DAY


def read_moment(value: Any, zone: tzinfo = UTC) -> Moment | None:
    """A date is read in `zone`. A time without a zone of its own counts as its day."""
    try:
        time = datetime.fromisoformat(value)
        # The first and last years leave no room for arithmetic.
        if time.tzinfo is not None and 1 < time.year < 9999:
            seconds = time.timestamp()
            return Moment(seconds, seconds, time)
    except TypeError:
        return None
    except ValueError:
        pass
    return _read_date(value, zone)


def _read_date(value: str, zone: tzinfo) -> Moment | None:
    if not (found := _PARTIAL_DATE.fullmatch(value)) or found[1] in ("0001", "9999"):
        return None
    year, month, day = (int(group) if group else None for group in found.groups()[:3])
    assert year is not None
    try:
        first = datetime(
            year, 1 if month is None else month, 1 if day is None else day, tzinfo=zone
        )
    except ValueError:
        return None
    if month is None:
        days = 365 + calendar.isleap(year)
    else:
        days = 1 if day else calendar.monthrange(year, month)[1]
    return Moment(first.timestamp(), first.timestamp() + days * DAY)


def read_period(value: Any, zone: tzinfo) -> tuple[Moment | None, Moment | None]:
    period = part(value)
    return read_moment(period.get("start"), zone), read_moment(period.get("end"), zone)


def server_of(url: str) -> str:
    """The base of a resource's URL, with its final slash. Empty for a URN or a relative one."""
    if not url.startswith("http"):
        return ""
    return url[: url.rfind("/", 0, url.rfind("/")) + 1]


def unversioned(reference: str) -> str:
    return reference.partition("/_history/")[0]
