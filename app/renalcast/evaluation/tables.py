"""An evaluation as tables of text, which the terminal, the report and the model card all show."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from renalcast.evaluation.assumptions import DECISION_H
from renalcast.evaluation.bootstrap import Figure
from renalcast.evaluation.cells import ALL, UNKNOWN, Cell
from renalcast.evaluation.results import Evaluation, ModelScores

ACCURACY_COLUMNS = {
    "mae": "MAE",
    "last_value_mae": "Last value MAE",
    "crps": "CRPS",
    "last_value_crps": "Last value CRPS",
    "coverage_50": "In 50% band",
    "coverage_90": "In 90% band",
}
BASELINE_COLUMNS = {
    "mae": "Model MAE",
    "last_value_mae": "Last value MAE",
    "trend_mae": "Trend MAE",
    "mae_over_last_value": "Model ÷ last value",
    "bias": "Model bias",
}
WEIGHTED_COLUMNS = {
    "mae": "MAE",
    "last_value_mae": "Last value MAE",
    "crps": "CRPS",
    "bias": "Bias",
    "coverage_90": "In 90% band",
}
OUTCOME_COLUMNS = {
    "mae": "MAE",
    "last_value_mae": "Last value MAE",
    "mae_over_last_value": "Ratio",
    "coverage_90": "In 90% band",
}
EFFECT_COLUMNS = {"effect": "True effect", "effect_mae": "MAE", "error_over_effect": "Ratio"}
COMPARISON_COLUMNS = {"mae_ratio": "MAE ratio", "crps_ratio": "CRPS ratio"}
HEADLINE_GROUPS = (ALL, "ill", "treated")
SUBGROUPS = ("sex", "age", "stage", "treatment", "support")
_LABELS = {
    "age": "age {}",
    "stage": "AKI stage {}",
    "treatment": "treated with {}",
    "support": "plan {} in training",
    "plan": "plan {}",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """A figure as text. `interval` is empty where there were too few people for one."""

    value: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} ({self.interval})" if self.interval else self.value


@dataclass(frozen=True, slots=True)
class Row:
    label: str
    horizon: str
    entries: list[Entry]


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    headings: list[str]
    rows: list[Row]

    def markdown(self) -> str:
        rows = ([as_text(row.label), row.horizon, *map(str, row.entries)] for row in self.rows)
        return markdown(self.headings, rows, text_columns=2)


def markdown(headings: list[str], rows: Iterable[list[str]], text_columns: int) -> str:
    """The first `text_columns` are set to the left, and the figures to the right."""
    rule = ["---" if column < text_columns else "---:" for column in range(len(headings))]
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, rule, *rows))


def as_text(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|#])", r"\\\1", " ".join(text.split()))


def entry(figure: Figure, *, percent: bool = False) -> Entry:
    if figure.value is None:
        return Entry("–")
    scale, sign = (100, "%") if percent else (1, "")
    digits = 1 if percent or abs(figure.value) >= 10 else 2 if abs(figure.value) >= 1 else 3
    value = f"{figure.value * scale:z.{digits}f}{sign}"
    if figure.lower is None or figure.upper is None:
        return Entry(value)
    return Entry(value, f"{figure.lower * scale:z.{digits}f} to {figure.upper * scale:z.{digits}f}")


def table(title: str, cells: Iterable[Cell], columns: Mapping[str, str]) -> Table:
    rows = []
    for cell in cells:
        counts = [Entry(f"{cell.results:,}"), Entry(f"{cell.people:,}")]
        figures = [entry(cell.figures[name], percent="coverage" in name) for name in columns]
        rows.append(Row(label(cell), cell.horizon, counts + figures))
    return Table(title, ["Group", "Ahead", "Results", "People", *columns.values()], rows)


def label(cell: Cell) -> str:
    if cell.group == ALL:
        return cell.signal
    if cell.level == UNKNOWN:
        return f"{cell.group} unknown"
    return "ESRD" if cell.level == "ESRD" else _LABELS.get(cell.group, "{}").format(cell.level)


def main_cells(model: ModelScores, groups: Iterable[str]) -> list[Cell]:
    cells = [cell for cell in model.accuracy if cell.signal == model.main_signal]
    return [cell for group in groups for cell in cells if cell.group == group]


def overall(cells: Iterable[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.horizon == ALL]


def headline(model: ModelScores) -> Table:
    """Everyone by horizon, with ill and treated patients apart."""
    cells = [cell for cell in main_cells(model, HEADLINE_GROUPS) if cell.level != "untreated"]
    cells += overall(main_cells(model, ["next result"]))
    title = f"{model.main_signal} ({model.units[model.main_signal]}) under the treatment given"
    return table(title, cells, ACCURACY_COLUMNS)


def subgroups(model: ModelScores, *, by_horizon: bool = False) -> Table:
    cells = [cell for cell in main_cells(model, SUBGROUPS) if (cell.horizon != ALL) == by_horizon]
    title = "By subgroup and horizon" if by_horizon else "By subgroup"
    return table(title, cells, ACCURACY_COLUMNS)


def baselines(model: ModelScores) -> Table:
    cells = main_cells(model, [ALL]) + overall(main_cells(model, HEADLINE_GROUPS[1:]))
    title = "Against the last value, and the trend of the last two carried on"
    return table(title, cells, BASELINE_COLUMNS)


def weighted(model: ModelScores) -> Table:
    title = "Until treatment changed, weighted by the doctors' policy"
    return table(title, model.weighted, WEIGHTED_COLUMNS)


def decisions(model: ModelScores) -> Table:
    rows = [
        Row(
            each.decision,
            each.chance,
            [Entry(f"{n:,}") for n in (each.forecasts, each.people, each.acted)],
        )
        for each in model.assumptions.overlap.decisions
    ]
    headings = ["Decision", "Chance by the policy", "Forecasts", "People", "Doctors acted"]
    return Table(f"The chance of a change of treatment within {DECISION_H:g} h", headings, rows)


def other_signals(model: ModelScores) -> Table:
    cells = [cell for cell in overall(model.accuracy) if cell.signal != model.main_signal]
    units = ", ".join(f"{cell.signal} in {model.units[cell.signal]}" for cell in cells)
    return table(f"Other signals ({units})", cells, ACCURACY_COLUMNS)


def counterfactual_tables(model: ModelScores) -> list[Table]:
    outcomes = [cell for cell in model.counterfactuals if ALL in (cell.group, cell.horizon)]
    return [
        table("Known outcomes under plans that were not followed", outcomes, OUTCOME_COLUMNS),
        table("The effect of each plan against none", overall(model.effects), EFFECT_COLUMNS),
    ]


def comparison(evaluation: Evaluation) -> Table:
    first, second = (f"{model.name} {model.version}" for model in evaluation.models)
    cells = [cell for cell in evaluation.comparison if ALL in (cell.group, cell.horizon)]
    title = f"Errors of {second} over those of {first} (under 1 favours {second})"
    return table(title, cells, COMPARISON_COLUMNS)


def extent(model: ModelScores) -> str:
    return f"{model.forecasts:,} forecasts in {model.stays:,} stays of {model.people:,} people"
