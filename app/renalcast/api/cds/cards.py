"""An answer as a card, and the rule for when one is worth a clinician's attention."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from renalcast.fhir.history import Snapshot
from renalcast.fhir.request import Reading
from renalcast.forecasts.answer import Answer, SignalForecast

SHOWN_HOURS = [24.0, 48.0, 72.0]
BAND = 0.9

_MAX_SUMMARY = 139
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!]")
_URGENT = {
    "high-potassium": "High potassium",
    "unrecorded-dialysis": "Unrecorded dialysis likely",
    "unknown-dialysis-code": "Possible dialysis was not counted",
}
# After these, a level in the summary could pass for the work of the kidneys.
_MISLEADING = {_URGENT["unrecorded-dialysis"], _URGENT["unknown-dialysis-code"]}
# With one result there is no stage, but this level is no quiet kidney either.
_HIGH_CREATININE_MG_DL = 4.0
_SYSTEM = "urn:renalcast:cds"
_OVERRIDE_REASONS = {
    "not-relevant": "Not relevant to this patient",
    "data-wrong": "The data used is wrong or incomplete",
    "forecast-doubted": "The forecast looks wrong",
}


class Coding(TypedDict):
    system: str
    code: str
    display: str


class Source(TypedDict):
    label: str
    topic: Coding


class Link(TypedDict):
    label: str
    url: str
    type: Literal["absolute"]


class Card(TypedDict):
    """Never `critical`, which interrupts, and never with suggestions, which would recommend."""

    uuid: str
    summary: str
    indicator: Literal["info", "warning"]
    detail: str
    source: Source
    overrideReasons: list[Coding]
    links: NotRequired[list[Link]]


class Cards(TypedDict):
    cards: list[Card]


def is_worth_a_card(reading: Reading, answer: Answer) -> bool:
    """On opening a chart: only for injured, dialysed or doubtful kidneys."""
    stage, snapshot = answer["assessment"].get("aki_stage"), reading.snapshot
    codes = {warning["code"] for warning in answer["warnings"]}
    if stage or snapshot.has_recent_dialysis or not codes.isdisjoint(_URGENT):
        return True
    if has_unread_rise(snapshot):
        return True
    return stage is None and not snapshot.esrd and snapshot.latest_level() >= _HIGH_CREATININE_MG_DL


def has_unread_rise(snapshot: Snapshot) -> bool:
    """Whether the newest creatinine is a number that could not be used, and may be high."""
    result = snapshot.newest_unusable(snapshot.vocabulary.main_signal)
    return result is not None and result.value > 0 and "<" not in result.comparator


def forecast_card(answer: Answer, snapshot: Snapshot, link: str, notes: Sequence[str]) -> Card:
    urgent = [_URGENT[each["code"]] for each in answer["warnings"] if each["code"] in _URGENT]
    if has_unread_rise(snapshot):
        urgent.append("The newest creatinine was not usable")
    signal, stage = snapshot.vocabulary.main_signal, answer["assessment"].get("aki_stage") or 0
    blocks = [
        "\n".join(f"- {_as_text(warning['message'])}" for warning in answer["warnings"]),
        "\n".join(_table(answer, signal)),
        *(
            f"**{_as_text(each['question'])}** {_as_text(each['answer'])}"
            for each in answer["assessment"].get("questions", [])[:1]
        ),
        f"**Data used.** {_as_text(' '.join([*_data_used(answer, signal), *notes]))}",
        f"**Model and limits.** {_as_text(' '.join(_limits(answer)))}",
    ]
    card = _card(answer["id"], _summary(answer, signal, urgent), "\n\n".join(filter(None, blocks)))
    card["indicator"] = "warning" if urgent or stage >= 2 else "info"
    card["links"] = [{"label": "Open the plotted forecast", "url": link, "type": "absolute"}]
    return card


def no_forecast_card(uuid: str, cause: str) -> Card:
    """For when silence would be taken to mean that all is well."""
    detail = f"Cause: {_as_text(cause)}.\n\nResearch use only."
    return _card(uuid, "No creatinine forecast could be made for this patient", detail)


def _card(uuid: str, summary: str, detail: str) -> Card:
    # Epic remembers an override by its topic's code, so that must not change.
    topic = Coding(system=_SYSTEM, code="dialysis-forecast", display="Creatinine forecast")
    return {
        "uuid": uuid,
        "summary": summary,
        "indicator": "info",
        "detail": detail,
        "source": {"label": "renalcast (research use only)", "topic": topic},
        "overrideReasons": [
            Coding(system=_SYSTEM, code=code, display=display)
            for code, display in _OVERRIDE_REASONS.items()
        ],
    }


def _summary(answer: Answer, signal: str, urgent: list[str]) -> str:
    stage = answer["assessment"].get("aki_stage")
    lead = [*urgent, *([f"AKI stage {stage}"] if stage else [])]
    if _MISLEADING.intersection(urgent):
        return _fitted([*lead, f"The {signal} level may not reflect the kidneys"])
    position = answer["hours"].index(48.0)
    levels = [
        f"{_number(plan['signals'][signal]['median'][position])} ({plan['name']})"
        for plan in answer["plans"]
    ]
    unit = "".join(answer["plans"][0]["signals"][signal]["unit"].split())
    return _fitted([*lead, f"{signal.capitalize()} in 48 h, {unit}: {', '.join(levels)}"])


def _fitted(sentences: list[str]) -> str:
    """Whole sentences are dropped from the end, since half a number would mislead."""
    while len(". ".join(sentences)) > _MAX_SUMMARY and len(sentences) > 1:
        sentences = sentences[:-1]
    return ". ".join(sentences)[:_MAX_SUMMARY]


def _table(answer: Answer, signal: str) -> Iterator[str]:
    unit = _as_text(answer["plans"][0]["signals"][signal]["unit"])
    yield f"{signal.capitalize()} in {unit}: median ({BAND:.0%} band)\n"
    yield f"| Plan | {' | '.join(f'{hour:g} h' for hour in SHOWN_HOURS)} |"
    yield "| --- " * (1 + len(SHOWN_HOURS)) + "|"
    positions = [answer["hours"].index(hour) for hour in SHOWN_HOURS]
    for plan in answer["plans"]:
        cells = [_cell(plan["signals"][signal], position) for position in positions]
        yield f"| {_as_text(plan['name'])} | {' | '.join(cells)} |"


def _cell(forecast: SignalForecast, position: int) -> str:
    band = next(band for band in forecast["bands"] if band["level"] == BAND)
    median, lower, upper = (
        _number(values[position]) for values in (forecast["median"], band["lower"], band["upper"])
    )
    return f"{median} ({lower}–{upper})"


def _data_used(answer: Answer, signal: str) -> Iterator[str]:
    used = answer["data_used"]
    last = used["last_results"][signal]
    counts = [
        f"{count} {name.replace('_', ' ')}" for name, count in used["results"].items() if count
    ]
    yield f"Results: {', '.join(counts)}. Timed dialysis runs: {used['treatments']}."
    yield f"Latest {signal}: {last['value']:g} {last['unit']}, {last['age_hours']:.0f} h ago."
    if reason := answer["assessment"].get("aki_reason"):
        yield reason
    yield from (each for each in used["assumed"] if each.startswith("Weight"))
    if answer["ignored"]:
        yield f"Entries left out: {len(answer['ignored'])}; the plotted forecast lists them."


def _limits(answer: Answer) -> Iterator[str]:
    yield f"{answer['model']['name']} {answer['model']['version']}."
    supports = [plan["support"] for plan in answer["plans"] if "support" in plan]
    yield from [each["reason"] for each in supports if each["level"] != "usual"][-1:]
    yield answer["notice"]


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 20 else f"{value:.1f}" if value >= 0.3 else f"{value:.3f}"


def _as_text(text: str) -> str:
    """One line that Markdown shows as it is."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
