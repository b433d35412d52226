"""What every method is given, and what it hands back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from renalcast.clinical.history import History, Treatment
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.counterfactuals import PLANS
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.usable import is_held_out
from renalcast.evaluation.targets import AS_GIVEN, FORECAST, TARGET
from renalcast.forecasts.intake.plans import last_intensity

SIGNAL = "creatinine"
PERCENTS = (5, 25, 50, 75, 95)
QUANTILES = [f"q{percent:02d}" for percent in PERCENTS]
KEYS = ["test", "cohort", *TARGET]
VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Task:
    """Tables of targets have a `cohort` column, and those to be tested on a `test` column too."""

    name: str
    cohorts: dict[str, Cohort]
    folders: dict[str, Path]
    tests: pl.DataFrame
    # The cohorts to learn from, and the stays of theirs that no method may see.
    training: tuple[str, ...]
    hidden: Callable[[Stay], bool]
    # Those stays as targets, for the supervised methods. Built only when one has to be fitted.
    make_examples: Callable[[], pl.DataFrame]

    @cached_property
    def examples(self) -> pl.DataFrame:
        return self.make_examples()

    @property
    def main_tests(self) -> pl.DataFrame:
        return self.tests.filter(signal=SIGNAL)

    @cached_property
    def main_examples(self) -> pl.DataFrame:
        """With `validates`, for the people kept back for tuning, and each row's `weight`.

        Cohorts count by the root of their size, as they do for the model. The peers predict a
        log ratio, so weighting by the level makes their loss the one in mg/dL that is scored.
        """
        rows = self.examples.filter(signal=SIGNAL)
        people = rows["person"].unique().to_list()
        kept_back = [person for person in people if is_held_out(person, 0, VALIDATION_SHARE)]
        weight = pl.col("last_value") / pl.len().over("cohort").sqrt()
        return rows.with_columns(
            validates=pl.col("person").is_in(kept_back), weight=weight / weight.mean()
        )


@dataclass(frozen=True)
class Moment:
    """One history and plan, both timed from the forecast, and the rows of a table that ask it."""

    history: History
    plan: list[Treatment]
    rows: list[int]
    horizons_h: np.ndarray


def moments(task: Task, targets: pl.DataFrame) -> Iterator[Moment]:
    grouped = targets.with_row_index("row").group_by(
        "cohort", *FORECAST, "plan", maintain_order=True
    )
    for cohort, stay_id, hour, name, rows, hours in grouped.agg("row", "horizon_h").iter_rows():
        whole = task.cohorts[cohort].stay(stay_id).history
        history = whole.as_of(hour)
        if name == AS_GIVEN:
            plan = [
                replace(run, start_h=max(run.start_h - hour, 0.0), end_h=run.end_h - hour)
                for run in whole.treatments
                if run.end_h > hour
            ]
        else:
            plan = [
                replace(run, intensity=last_intensity(run.kind, history.treatments))
                for run in PLANS[name]
            ]
        yield Moment(history, plan, rows, np.array(hours))


def log_ratios(targets: pl.DataFrame) -> np.ndarray:
    return (targets["observed"] / targets["last_value"]).log().to_numpy()


def predictions(tests: pl.DataFrame, log_quantiles: np.ndarray) -> pl.DataFrame:
    """From quantiles of the log ratio to the last value: (rows, len(PERCENTS))."""
    values = np.exp(np.sort(log_quantiles)) * tests["last_value"].to_numpy()[:, None]
    return tests.select(KEYS).hstack(pl.DataFrame(values.astype(float), QUANTILES, orient="row"))
