"""Where the marks of the report's charts go. The template draws them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from renalcast.evaluation.bootstrap import Figure
from renalcast.evaluation.cells import ALL, Cell
from renalcast.evaluation.results import ModelScores
from renalcast.evaluation.tables import HEADLINE_GROUPS, SUBGROUPS, label, main_cells, overall

LEFT, RIGHT, TOP, ROW = 170, 480, 8, 20


@dataclass(frozen=True, slots=True)
class Mark:
    style: str
    at: float
    # The interval's ends.
    span: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Chart:
    """A dot with its interval for each row, and a dashed line at `aim`."""

    title: str
    rows: list[tuple[str, list[Mark]]]
    ticks: list[tuple[float, str]]
    aim: float


def charts(models: Sequence[ModelScores]) -> list[Chart]:
    shown = [{_name(cell): cell for cell in _shown(model)} for model in models]
    return [
        _chart("Results in the 90% band", shown, "coverage_90", (0.5, 1), 0.9, "{:.0%}".format),
        _chart(
            "Error, as a multiple of the last value's",
            shown,
            "mae_over_last_value",
            (0.25, 1.5),
            1,
            "{:g}".format,
        ),
    ]


def _shown(model: ModelScores) -> Iterable[Cell]:
    return main_cells(model, [ALL]) + overall(main_cells(model, (*HEADLINE_GROUPS[1:], *SUBGROUPS)))


def _name(cell: Cell) -> str:
    if cell.group != ALL:
        return label(cell)
    return "all results" if cell.horizon == ALL else f"{cell.horizon} ahead"


def _chart(
    title: str,
    models: list[dict[str, Cell]],
    measure: str,
    ends: tuple[float, float],
    aim: float,
    say: Callable[[float], str],
) -> Chart:
    low, high = ends

    def x(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (min(max(value, low), high) - low) / (high - low), 1)

    def marks(figure: Figure, style: str) -> list[Mark]:
        if figure.value is None:
            return []
        if figure.lower is None or figure.upper is None:
            return [Mark(f"{style} unsure", x(figure.value), None)]
        return [Mark(style, x(figure.value), (x(figure.lower), x(figure.upper)))]

    rows: dict[str, list[Mark]] = {}
    for cells, style in zip(models, ("model", "second"), strict=False):
        for name, cell in cells.items():
            rows.setdefault(name, []).extend(marks(cell.figures[measure], style))
    levels = [low + (high - low) * step / 5 for step in range(6)]
    ticks = [(x(level), ("≤" if level == low else "") + say(level)) for level in levels]
    return Chart(title, list(rows.items()), ticks, x(aim))
