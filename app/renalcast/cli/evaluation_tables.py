"""An evaluation in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as TerminalTable

from renalcast.cohorts.tables import in_brief
from renalcast.evaluation import findings, tables
from renalcast.evaluation.results import Evaluation

# Below this many columns, intervals would wrap.
WIDTH_FOR_INTERVALS = 190


def print_evaluation(evaluation: Evaluation) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    cohort = evaluation.cohort
    left_out = [f"{count:,} {why}" for why, count in cohort.stays_left_out.items()]
    console.print(f"{cohort.name}: {cohort.stays:,} stays. Left out: {'; '.join(left_out) or 0}.")
    for note in in_brief(cohort.left_out_on_reading) + evaluation.notes:
        console.print(note, soft_wrap=True)
    for model in evaluation.models:
        console.print(f"\n{model.name} {model.version}: {tables.extent(model)}", style="bold")
        for why, count in model.refused.items():
            console.print(f"Refused {count:,} forecasts: {why}")
        shown = [tables.headline(model), tables.weighted(model), tables.other_signals(model)]
        for table in shown + tables.counterfactual_tables(model):
            _print(console, table)
        console.print()
        for line in findings.of_assumptions(model) + findings.concerns(model):
            console.print(line)
    if evaluation.comparison:
        _print(console, tables.comparison(evaluation))
        console.print(findings.comparison(evaluation))
    console.print("\n--json and --report give subgroups, and 95% intervals for every figure.")


def _print(console: Console, table: tables.Table) -> None:
    if not table.rows:
        return
    with_intervals = console.width >= WIDTH_FOR_INTERVALS or len(table.headings) <= 6
    shown = TerminalTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for position, heading in enumerate(table.headings):
        if position < 2:
            shown.add_column(heading, no_wrap=bool(position), overflow="fold")
        else:
            shown.add_column(heading.replace(" ", "\n"), justify="right", no_wrap=True)
    previous = None
    for row in table.rows:
        entries = [str(entry) if with_intervals else entry.value for entry in row.entries]
        shown.add_row("" if row.label == previous else row.label, row.horizon, *entries)
        previous = row.label
    console.print(f"\n{table.title}", shown, sep="\n")
