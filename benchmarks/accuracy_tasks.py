"""The stays and forecasts that the accuracy benchmark trains and tests on."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import polars as pl

from benchmarks.peers.cache import digest
from benchmarks.peers.task import SIGNAL, Task
from renalcast.checkpoints.recipe import load_recipe
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.counterfactuals import read_counterfactuals
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.usable import reason_to_leave_out, trusted_until_h
from renalcast.evaluation.counterfactuals import counterfactual_targets
from renalcast.evaluation.targets import (
    ILL_ABOVE_MG_DL,
    Origin,
    drawn_by_lot,
    origin_hours,
    targets_of,
)

RECIPE = load_recipe("kidney")
VOCABULARY = RECIPE.vocabulary
MIMIC, CHALLENGE, EICU = "mimic-iv-demo", "challenge-2012", "eicu-demo"
LONG_MIMIC, CHALLENGE_TEST = "Long MIMIC-IV stays", "Challenge 2012"
DAY_7, COUNTERFACTUALS = "Treated stretches at day 7", "Counterfactuals"
DAY_7_FIXED = "Day 7 of CRRT that was fixed in advance"

FOLDS = 3
LONG_STAY_H = 96
CHALLENGE_BELOW_MG_DL = 4
CHALLENGE_FORECASTS = 4500
DAY_7_FORECASTS = 1000
TRAINING_WARD = Settings(stays=300, seed=101)
TEST_WARD = Settings(stays=600, seed=102)
TOLD_WARD = Settings(stays=4000, seed=103)

HORIZON = pl.col("horizon_h")
IS_MAIN = pl.col("signal") == SIGNAL


def fold_of(person_id: str) -> int:
    return int(digest("fold", person_id), 16) % FOLDS


def origins_in(cohort: Cohort) -> list[Origin]:
    """Where dialysis is never recorded, forecasts start from under 4 mg/dL and all that follows
    is scored. Elsewhere a stay counts as far as its record can be trusted."""
    origins = []
    for stay in cohort:
        if reason_to_leave_out(stay, RECIPE):
            continue
        if stay.untimed_dialysis is None:
            series = stay.history.series[SIGNAL]
            low_h = set(series.hours[series.values < CHALLENGE_BELOW_MG_DL].tolist())
            hours, until_h = [h for h in origin_hours(stay, VOCABULARY) if h in low_h], math.inf
        else:
            until_h = trusted_until_h(stay, RECIPE)
            hours = origin_hours(stay, VOCABULARY, until_h)
        origins += [Origin(stay, hour, until_h) for hour in hours]
    return origins


def _targets(name: str, origins: Iterable[Origin], horizon_h: float = 72) -> pl.DataFrame:
    return targets_of(origins, VOCABULARY, horizon_h).with_columns(cohort=pl.lit(name))


def _some(origins: list[Origin], limit: int) -> list[Origin]:
    return [origins[position] for position in drawn_by_lot(len(origins), limit, seed=0)]


def _is_long(stay: Stay) -> bool:
    hours = stay.history.series[SIGNAL].hours
    return hours[-1] - hours[0] >= LONG_STAY_H


def _treated_at_day_7(name: str, origins: list[Origin], limit: int) -> pl.DataFrame:
    """Results 144 to 168 h ahead, with treatment in the first 144 of those hours."""
    treated = [
        origin
        for origin in origins
        if origin.stay.history.series[SIGNAL].between(origin.hour + 144, origin.hour + 168)
        and any(
            run.end_h > origin.hour and run.start_h < origin.hour + 144
            for run in origin.stay.history.treatments
        )
    ]
    targets = _targets(name, _some(treated, limit), 168).filter(IS_MAIN, HORIZON > 144)
    return targets.with_columns(test=pl.lit(DAY_7))


class RealStays:
    """Every method learns from all three cohorts, less the people of one fold."""

    def __init__(self, tidy: Path) -> None:
        self.folders = {name: tidy / name for name in (CHALLENGE, EICU, MIMIC)}
        self.cohorts = {name: read_cohort(path, VOCABULARY) for name, path in self.folders.items()}
        self.origins = {name: origins_in(cohort) for name, cohort in self.cohorts.items()}
        long = [origin for origin in self.origins[MIMIC] if _is_long(origin.stay)]
        challenge = _some(self.origins[CHALLENGE], CHALLENGE_FORECASTS)
        self.tests = pl.concat(
            [
                _targets(MIMIC, long).with_columns(test=pl.lit(LONG_MIMIC)),
                _targets(CHALLENGE, challenge).with_columns(test=pl.lit(CHALLENGE_TEST)),
                _treated_at_day_7(MIMIC, self.origins[MIMIC], DAY_7_FORECASTS),
            ]
        )

    @cached_property
    def examples(self) -> pl.DataFrame:
        parts = (_targets(name, origins, 168) for name, origins in self.origins.items())
        return pl.concat(part.filter((HORIZON <= 72) | (HORIZON > 144)) for part in parts)

    def task(self, fold: int) -> Task:
        def in_fold(targets: pl.DataFrame) -> pl.Expr:
            people = targets["person"].unique().to_list()
            return pl.col("person").is_in([each for each in people if fold_of(each) == fold])

        return Task(
            name=f"fold {fold}",
            cohorts=self.cohorts,
            folders=self.folders,
            tests=self.tests.filter(in_fold(self.tests)),
            training=tuple(self.cohorts),
            hidden=lambda stay: fold_of(stay.person_id) == fold,
            make_examples=lambda: self.examples.filter(~in_fold(self.examples)),
        )


class SimulatedWard:
    """Doctors here treat the sickest, so treatment is confounded by what the chart shows."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.folders, self.cohorts = scratch, {}, {}
        self._simulate("training", TRAINING_WARD)
        self._simulate("test", TEST_WARD)

    def counterfactuals(self) -> Task:
        tests = self._truths("test").with_columns(test=pl.lit(COUNTERFACTUALS))
        return self._task("counterfactuals", tests, horizons_h=(0, 72))

    def day_7(self) -> Task:
        given = _treated_at_day_7("test", origins_in(self.cohorts["test"]), DAY_7_FORECASTS)
        fixed = self._truths("test", 168).filter(HORIZON == 168, plan="crrt")
        fixed = fixed.with_columns(
            test=pl.lit(DAY_7_FIXED), ill=pl.col("last_value") > ILL_ABOVE_MG_DL
        )
        return self._task("day 7", pl.concat([given, fixed], how="diagonal"), horizons_h=(96, 168))

    def told_the_truth(self) -> Task:
        """The same test, with noiseless counterfactuals of 4,000 other stays to learn from."""
        task = self.counterfactuals()

        def examples() -> pl.DataFrame:
            self._simulate("told", TOLD_WARD)
            task.cohorts["told"] = self.cohorts["told"]
            return self._truths("told").with_columns(observed="true")

        return replace(task, make_examples=examples)

    def _task(self, name: str, tests: pl.DataFrame, horizons_h: tuple[float, float]) -> Task:
        def examples() -> pl.DataFrame:
            targets = _targets("training", origins_in(self.cohorts["training"]), horizons_h[1])
            return targets.filter(HORIZON.gt(horizons_h[0]))

        cohorts = {name: self.cohorts[name] for name in ("training", "test")}
        return Task(name, cohorts, self.folders, tests, ("training",), lambda _: False, examples)

    def _simulate(self, name: str, settings: Settings) -> None:
        self.folders[name] = self.scratch / name
        simulate(settings).write(self.folders[name])
        self.cohorts[name] = read_cohort(self.folders[name], VOCABULARY)

    def _truths(self, name: str, horizon_h: float = 72) -> pl.DataFrame:
        truths = read_counterfactuals(self.folders[name])
        targets = counterfactual_targets(truths, self.cohorts[name], VOCABULARY, horizon_h)
        return targets.with_columns(cohort=pl.lit(name))
