"""An answer as text and tables, for people."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from renalcast.forecasts.answer import Answer, PlanForecast, Trajectory
from renalcast.forecasts.wording import limit_in_words, percent

_ROUND_HOURS = (0, 4, 6, 12, 24, 48, 72, 96, 120, 144, 168)
_MAX_ROWS = 10
_MAX_LISTED = 4
_COLUMNS_PER_TABLE = 3
_MAX_WIDTH = 100
_RESOURCE_ID = re.compile(r"^[A-Z]\w+/\S+: ")


def printable(text: str) -> str:
    """Users' text with no way to steer the terminal."""
    return "".join(char if char.isprintable() else "?" for char in text)


def show(answer: Answer) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    console.width = min(console.width, _MAX_WIDTH)
    for part in _parts(answer):
        console.print(part)


def _parts(answer: Answer) -> Iterator[RenderableType]:
    model = answer["model"]
    yield _text(f"Forecast from {answer['as_of']}, by {model['name']}@{model['version']}", "bold")
    yield from _section("Warnings", [each["message"] for each in answer["warnings"]], "bold yellow")
    for signal in answer["plans"][0]["signals"]:
        yield from _trajectories(answer, signal)
    for plan in answer["plans"]:
        yield from _section(f"Plan: {plan['name']}", _plan_lines(plan, answer["hours"]))
    assessment = answer["assessment"]
    if "aki_stage" in assessment:
        stage = assessment["aki_stage"]
        lines = [assessment["aki_reason"]]
        lines += (each["summary"] for each in assessment.get("own_response", ()))
        yield from _section(f"AKI stage: {'none given' if stage is None else stage}", lines)
    for question in assessment.get("questions", ()):
        yield from _section(question["question"], [question["answer"]])
    summaries = [c["sensitivity"]["summary"] for c in answer["contrasts"] if "sensitivity" in c]
    yield from _section("Hidden confounding", summaries)
    yield from _section("Data used", _data_lines(answer))
    yield from _section("Left out", _ignored_lines(answer))
    yield ""
    yield _text(answer["notice"], "dim")


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def _section(title: str, lines: Iterable[str], style: str = "bold") -> Iterator[RenderableType]:
    if lines := list(lines):
        yield ""
        yield _text(title, style)
        bullets = Table.grid(padding=(0, 1))
        for line in lines:
            bullets.add_row(" -", _text(line))
        yield bullets


def _trajectories(answer: Answer, signal: str) -> Iterator[RenderableType]:
    columns: list[tuple[str, Trajectory]] = [
        (plan["name"], plan["signals"][signal]) for plan in answer["plans"]
    ]
    columns += (
        (f"{contrast['plan']} minus {contrast['versus']}", contrast["signals"][signal])
        for contrast in answer["contrasts"]
    )
    first = columns[0][1]
    levels = [band["level"] for band in first["bands"]]
    band = min(range(len(levels)), key=lambda n: abs(levels[n] - 0.9), default=None)
    largest = max(map(abs, first["median"]))
    digits = 0 if largest >= 30 else 2 if largest >= 0.5 or not largest else 3
    shown = "median" if band is None else f"median ({levels[band] * 100:g}% band)"
    yield ""
    yield _text(f"{signal} in {first['unit']}: {shown}", "bold")
    for start in range(0, len(columns), _COLUMNS_PER_TABLE):
        group = columns[start : start + _COLUMNS_PER_TABLE]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for title in ("hour", *(title for title, _ in group)):
            table.add_column(_text(title), justify="right", overflow="fold")
        for row in _rows(answer["hours"]):
            cells = (_cell(trajectory, band, row, digits) for _, trajectory in group)
            table.add_row(f"{answer['hours'][row]:g}", *cells)
        if start:
            yield ""
        yield table


def _rows(hours: Sequence[float]) -> list[int]:
    """The positions of a few hours: all of them, or the round ones, or an even spread."""
    ordered = sorted(range(len(hours)), key=hours.__getitem__)
    if len(ordered) <= _MAX_ROWS:
        return ordered
    rows = [row for row in ordered if hours[row] in _ROUND_HOURS]
    if len(rows) < 4:
        rows = ordered[:: len(ordered) // _MAX_ROWS + 1]
    return list(dict.fromkeys([*rows, ordered[-1]]))


def _cell(trajectory: Trajectory, band: int | None, row: int, digits: int) -> str:
    def number(values: Sequence[float]) -> str:
        return f"{values[row]:z.{digits}f}"

    if band is None:
        return number(trajectory["median"])
    ends = trajectory["bands"][band]
    return f"{number(trajectory['median'])} ({number(ends['lower'])} to {number(ends['upper'])})"


def _plan_lines(plan: PlanForecast, hours: Sequence[float]) -> Iterator[str]:
    last = max(range(len(hours)), key=hours.__getitem__)
    by_last = f"by {hours[last]:g} h"
    runs = [
        f"{run['kind']} at {run['start_hours']:g} h"
        + (f" for {run['duration_hours']:g} h" if run["duration_hours"] else "")
        for run in plan["schedule"]
    ]
    if outlook := plan.get("treatment"):
        chance, expected_h = percent(outlook["by_then"][last]), outlook["expected_hours"][last]
        yield f"Chance of treatment {by_last}: {chance}, for an expected {expected_h:.1f} h."
    if runs or not outlook:
        yield f"Treatment: {_some(runs) or 'none'}."
    chances = {
        limit_in_words(danger["signal"], danger, danger["unit"]): danger["probability"]
        for danger in plan["dangers"]
    } | {
        limit_in_words(name, each, signal["unit"]): each["by_then"][last]
        for name, signal in plan["signals"].items()
        for each in signal["exceedance"]
    }
    if known := [f"{name}, {percent(p)}" for name, p in chances.items() if p is not None]:
        yield f"Chances {by_last}: {'; '.join(known)}."
    if support := plan.get("support"):
        yield f"Support is {support['level']}. {support['reason']}"


def _data_lines(answer: Answer) -> Iterator[str]:
    used = answer["data_used"]
    for name, last in used["last_results"].items():
        latest = f"{last['value']:.4g} {last['unit']}, {last['age_hours']:.1f} h old"
        yield f"{name}: {used['results'].get(name, 0)} used; the latest is {latest}."
    yield f"Past treatments: {used['treatments']}."
    yield from used["assumed"]


def _ignored_lines(answer: Answer) -> Iterator[str]:
    paths_by_reason = defaultdict(list)
    for entry in answer["ignored"]:
        # A bundle's reasons begin with their resource's id, which would keep them all apart.
        paths_by_reason[_RESOURCE_ID.sub("", entry["reason"])].append(entry["path"])
    return (f"{_some(paths)}: {reason}" for reason, paths in paths_by_reason.items())


def _some(items: Sequence[str]) -> str:
    more = len(items) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")
