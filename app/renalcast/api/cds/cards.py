"""An answer as a CDS Hooks card."""

import re
from collections.abc import Iterator
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from renalcast.api.cds.triage import alerts_for
from renalcast.clinical.units import conversion_factor
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.fhir.snapshot import Snapshot
from renalcast.forecasts.answer import Answer, SignalForecast
from renalcast.forecasts.intake import DisplayUnit
from renalcast.web.wording import WEIGHT_ASSUMED, plan_rewordings, plan_titles, reworded

_SHOWN_HOURS = (24, 48, 72)
_BAND = 0.9
_MAX_SUMMARY = 139
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!]")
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


def forecast_card(
    answer: Answer, snapshot: Snapshot, link: str, order_notes: list[str], data_notes: list[str]
) -> Card:
    signal, stage = snapshot.vocabulary.main_signal, answer["assessment"].get("aki_stage") or 0
    alerts = alerts_for(snapshot, answer)
    levels = _Levels(answer, snapshot.vocabulary)
    blocks = [
        "\n".join(_warnings(answer, snapshot.vocabulary)),
        "\n".join(levels.table()),
        _as_text(" ".join(order_notes)),
        *(
            f"**{_as_text(each['question'])}** {_as_text(each['answer'])}"
            for each in answer["assessment"].get("questions", [])[:1]
        ),
        f"**Data used.** {_as_text(' '.join([*_data_used(answer, signal), *data_notes]))}",
        f"**Model and limits.** {_as_text(' '.join(_limits(answer)))}",
    ]
    outlook = next((alert.caveat for alert in alerts if alert.caveat), levels.headline())
    findings = [alert.finding for alert in alerts]
    summary = _fitted([*findings, *([f"AKI stage {stage}"] if stage else []), outlook])
    card = _card(answer["id"], summary, "\n\n".join(filter(None, blocks)))
    card["indicator"] = "warning" if alerts or stage >= 2 else "info"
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


def _fitted(sentences: list[str]) -> str:
    """Whole sentences are dropped from the end, since half a number would mislead."""
    while len(". ".join(sentences)) > _MAX_SUMMARY and len(sentences) > 1:
        sentences = sentences[:-1]
    return ". ".join(sentences)[:_MAX_SUMMARY]


class _Levels:
    """One signal under each plan, in the unit of the chart's latest result."""

    def __init__(self, answer: Answer, vocabulary: Vocabulary) -> None:
        signal, titles = vocabulary.main_signal, plan_titles(vocabulary)
        self._title, self._hours = signal.capitalize(), answer["hours"]
        self._plans = {
            titles.get(plan["name"], plan["name"]): plan["signals"][signal]
            for plan in answer["plans"]
        }
        name = "".join(answer["plans"][0]["signals"][signal]["unit"].split())
        factor = conversion_factor(signal, vocabulary.signals[signal].unit, name)
        self._unit = DisplayUnit(name, factor or 1.0)

    def headline(self) -> str:
        levels = (f"{self._at(48, plan['median'])} ({name})" for name, plan in self._plans.items())
        return f"{self._title} in 48 h, {self._unit.name}: {', '.join(levels)}"

    def table(self) -> Iterator[str]:
        yield f"{self._title} in {_as_text(self._unit.name)}: median ({_BAND:.0%} band)\n"
        yield f"| Plan | {' | '.join(f'{hour} h' for hour in _SHOWN_HOURS)} |"
        yield "| --- " * (1 + len(_SHOWN_HOURS)) + "|"
        for name, plan in self._plans.items():
            yield f"| {_as_text(name)} | {' | '.join(self._cell(h, plan) for h in _SHOWN_HOURS)} |"

    def _cell(self, hour: int, plan: SignalForecast) -> str:
        band = next(band for band in plan["bands"] if band["level"] == _BAND)
        lower, upper = self._at(hour, band["lower"]), self._at(hour, band["upper"])
        return f"{self._at(hour, plan['median'])} ({lower}–{upper})"

    def _at(self, hour: int, values: list[float]) -> str:
        return self._unit.number(values[self._hours.index(hour)] / self._unit.per_unit)


def _warnings(answer: Answer, vocabulary: Vocabulary) -> Iterator[str]:
    titled = plan_rewordings(plan_titles(vocabulary))
    for warning in answer["warnings"]:
        yield f"- {_as_text(reworded(warning['message'], titled))}"


def _data_used(answer: Answer, signal: str) -> Iterator[str]:
    used = answer["data_used"]
    last = used["last_results"][signal]
    counts = [f"{count} {name}" for name, count in used["results"].items() if count]
    age = f"{last['age_hours']:.0f} h" if last["age_hours"] >= 1 else "under 1 h"
    yield f"Results: {', '.join(counts)}. Timed dialysis runs: {used['treatments']}."
    yield f"Latest {signal}: {last['value']:g} {last['unit']}, {age} ago."
    if reason := answer["assessment"].get("aki_reason"):
        yield reason
    yield from (each for each in used["assumed"] if each.startswith(WEIGHT_ASSUMED))
    if answer["ignored"]:
        yield f"Chart entries not used: {len(answer['ignored'])}; the plotted forecast says why."


def _limits(answer: Answer) -> Iterator[str]:
    yield f"The {answer['model']['name']} model, version {answer['model']['version']}."
    supports = [plan["support"] for plan in answer["plans"]]
    yield from [each["reason"] for each in supports if each["level"] != "usual"][-1:]
    yield answer["notice"]


def _as_text(text: str) -> str:
    """One line, in a clinician's words, that Markdown shows as it is."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(reworded(text).split()))
