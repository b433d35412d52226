"""The accuracy benchmark's Markdown tables. Each target is marked from the figure beside it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from benchmarks.accuracy_tasks import CHALLENGE_TEST, DAY_7, LONG_MIMIC
from benchmarks.peers.task import KEYS, PERCENTS, QUANTILES, SIGNAL
from renalcast.evaluation.bootstrap import Bootstrap, Figure, Ratio, mean_of
from renalcast.evaluation.counterfactuals import effect_measures, effects, outcome_measures
from renalcast.evaluation.measures import covered, error, error_of, pinball
from renalcast.evaluation.tables import entry, markdown

OURS, LAST_VALUE, BOOSTED, TOLD = "kidney", "last-value", "lightgbm", "lightgbm-told"
BART, LSTM, ADDITIVE = "bart", "lstm", "creatinine-additive"


@dataclass(frozen=True)
class Target:
    name: str
    figure: Figure
    least: float = -math.inf
    most: float = math.inf
    percent: bool = False

    def row(self) -> list[str]:
        least, most = (
            f"{end:.0%}" if self.percent else f"{end:g}" for end in (self.least, self.most)
        )
        wanted = f"{least} to {most}"
        if math.isinf(self.least) or math.isinf(self.most):
            wanted = f"at most {most}" if math.isinf(self.least) else f"at least {least}"
        is_met = self.figure.value is not None and self.least <= self.figure.value <= self.most
        measured = str(entry(self.figure, percent=self.percent))
        return [self.name, wanted, measured, "met" if is_met else "**missed**"]


class Contest:
    """One test's targets, with every method's quantiles on the rows that all of them forecast."""

    def __init__(self, tests: pl.DataFrame, predictions: Mapping[str, pl.DataFrame]) -> None:
        self.methods, self.rows = list(predictions), tests
        for name, found in predictions.items():
            own = found.select(*KEYS, pl.col(QUANTILES).name.prefix(name))
            self.rows = self.rows.join(own, on=KEYS, maintain_order="left")
        self.unanswered = len(tests) - len(self.rows)
        self._bootstrap = Bootstrap(self.rows["person"])

    def figure(self, measure: Ratio, rows: pl.DataFrame | None = None) -> Figure:
        return self._bootstrap.figures(self.rows if rows is None else rows, {"": measure})[""]

    def effects(self, method: str, plan: str | None = None) -> pl.DataFrame:
        found = effects(self.rows.with_columns(q50=f"{method}q50"))
        return found.filter(plan=plan) if plan else found

    def title(self, name: str) -> str:
        missing = f"; {self.unanswered:,} were not forecast by all" if self.unanswered else ""
        people = self.rows["person"].n_unique()
        return f"### {name}\n\n{len(self.rows):,} results in {people:,} people{missing}.\n"

    def table(self, columns: Mapping[str, object]) -> str:
        """`columns` maps a heading to a function from a method's name to its figure."""
        rows = [
            [name, *(str(entry(of(name), percent="band" in head)) for head, of in columns.items())]
            for name in self.methods
        ]
        return markdown(["Method", *columns], rows, text_columns=1)


def targets_table(targets: Iterable[Target]) -> str:
    rows = [target.row() for target in targets]
    return markdown(["Target", "Wanted", "Measured", ""], rows, text_columns=4) if rows else ""


def _forecast_table(contest: Contest, title: str) -> str:
    ill = contest.rows.filter("ill")
    columns = {
        "Pinball": lambda name: contest.figure(mean_of(pinball(PERCENTS, name))),
        "MAE": lambda name: contest.figure(mean_of(error(name))),
        "In 90% band": lambda name: contest.figure(mean_of(covered(90, name))),
        "Over 2 mg/dL: pinball": lambda name: contest.figure(mean_of(pinball(PERCENTS, name)), ill),
        "In band": lambda name: contest.figure(mean_of(covered(90, name)), ill),
    }
    return f"{contest.title(title)}\n{contest.table(columns)}"


def real_stays(tests: pl.DataFrame, predictions: Mapping[str, pl.DataFrame]) -> Iterator[str]:
    for test in (LONG_MIMIC, CHALLENGE_TEST):
        contest = Contest(tests.filter(test=test, signal=SIGNAL), predictions)
        yield _forecast_table(contest, f"{test}, 3 to 72 h")
        if OURS in predictions:
            others = tests.filter(pl.col("signal") != SIGNAL, test=test)
            signals = _other_signals(Contest(others, {OURS: predictions[OURS]}))
            yield targets_table([*_creatinine_targets(contest), *signals])
    if len(treated := tests.filter(test=DAY_7)):
        yield _forecast_table(Contest(treated, predictions), f"{DAY_7}, MIMIC-IV")


def _creatinine_targets(contest: Contest) -> Iterator[Target]:
    losses = {name: pinball(PERCENTS, name) for name in contest.methods}
    if peers := [name for name in contest.methods if name != OURS]:
        best = min(peers, key=lambda name: contest.rows.select(losses[name].mean()).item())
        ratio = contest.figure((losses[OURS], losses[best]))
        yield Target(f"Pinball loss over the best peer's ({best})", ratio, most=0.95)
    ratio = contest.figure((error(OURS), error_of("last_value")))
    yield Target("MAE over the last value's", ratio, most=1)
    coverage = mean_of(covered(90, OURS))
    yield Target("In the 90% band", contest.figure(coverage), 0.87, 0.93, percent=True)
    among_ill = contest.figure(coverage, contest.rows.filter("ill"))
    yield Target("In the 90% band, over 2 mg/dL", among_ill, least=0.85, percent=True)


def _other_signals(contest: Contest) -> Iterator[Target]:
    for (signal,), rows in contest.rows.sort("signal").group_by("signal", maintain_order=True):
        ratio = contest.figure((error(OURS), error_of("last_value")), rows)
        yield Target(f"{signal}: MAE over the last value's", ratio, most=1)
        coverage = contest.figure(mean_of(covered(90, OURS)), rows)
        yield Target(f"{signal}: in the 90% band", coverage, 0.87, 0.93, percent=True)


def day_7(tests: pl.DataFrame, predictions: Mapping[str, pl.DataFrame]) -> Iterator[str]:
    for (test,), rows in tests.group_by("test", maintain_order=True):
        contest = Contest(rows, predictions)
        yield _forecast_table(contest, f"{test}, simulated")
        yield targets_table(
            Target(
                f"MAE over that of {peer}", contest.figure((error(OURS), error(peer))), most=most
            )
            for peer, most in {BART: 0.70, LSTM: 0.84}.items()
            if {OURS, peer} <= set(predictions)
        )


def confounded(tests: pl.DataFrame, predictions: Mapping[str, pl.DataFrame]) -> Iterator[str]:
    contest, effect_mae = Contest(tests, predictions), effect_measures()["effect_mae"]
    columns = {
        "Counterfactual MAE": lambda name: contest.figure(mean_of(error(name))),
        "MAE of the effect": lambda name: contest.figure(effect_mae, contest.effects(name)),
        "Of CRRT's": lambda name: contest.figure(effect_mae, contest.effects(name, "crrt")),
    }
    yield f"{contest.title('Trained on 300 confounded stays')}\n{contest.table(columns)}"
    targets = []
    if {OURS, BOOSTED} <= set(predictions):
        ours, theirs = (
            contest.effects(name).with_columns(miss=effect_mae[0]) for name in (OURS, BOOSTED)
        )
        both = ours.with_columns(their_miss=theirs["miss"])
        ratio = contest.figure((pl.col("miss"), pl.col("their_miss")), both)
        targets.append(Target(f"The effect's error over that of {BOOSTED}", ratio, most=0.75))
    if {OURS, TOLD} <= set(predictions):
        ratio = contest.figure((error(OURS), error(TOLD)))
        targets.append(Target(f"Counterfactual MAE over that of {TOLD}", ratio, most=1.07))
    yield targets_table(targets)


def shipped_on_ward(tests: pl.DataFrame, found: pl.DataFrame) -> Iterator[str]:
    contest, measures = Contest(tests, {"": found}), outcome_measures()
    ratio, coverage = (contest.figure(measures[n]) for n in ("mae_over_last_value", "coverage_90"))
    effect = contest.figure(effect_measures()["error_over_effect"], contest.effects("", "crrt"))
    yield contest.title("The shipped checkpoint on a simulated ward")
    yield targets_table(
        [
            Target("Counterfactual MAE over the last value's", ratio, most=0.58),
            Target("The CRRT effect's error over the effect", effect, most=0.40),
            Target("In the 90% band", coverage, 0.85, 0.95, percent=True),
        ]
    )


def shipped_on_real_stays(overall: Mapping[str, Mapping[str, Figure]]) -> Iterator[str]:
    yield "### The shipped checkpoint on the people it held out, 3 to 72 h"
    targets = []
    for cohort, figures in overall.items():
        ratio, coverage = figures["mae_over_last_value"], figures["coverage_90"]
        targets.append(Target(f"{cohort}: MAE over the last value's", ratio, most=1))
        targets.append(Target(f"{cohort}: in the 90% band", coverage, 0.86, 0.94, percent=True))
    yield targets_table(targets)
