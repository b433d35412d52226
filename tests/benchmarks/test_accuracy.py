"""The benchmark's own fairness. The peers' libraries are not needed for any of this."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from benchmarks.accuracy_tables import Target
from benchmarks.accuracy_tasks import origins_in
from benchmarks.peers.cache import Method, Predictions
from benchmarks.peers.features import feature_matrix
from benchmarks.peers.task import Task
from renalcast.clinical.history import Treatment
from renalcast.evaluation.bootstrap import Figure
from renalcast.evaluation.targets import Origin, targets_of
from tests.builders import KIDNEY
from tests.evaluation.wards import stay_of

PAST = {0: 2.0, 12: 3.0}


def task_of(stay):
    cohort = SimpleNamespace(stay=lambda _: stay, fingerprint="")
    tests = targets_of([Origin(stay, 12)], KIDNEY).with_columns(cohort=pl.lit("c"), test=0)
    return Task("task", {"c": cohort}, {}, tests, (), lambda _: False, lambda: tests)


def features(results, *treatments):
    task = task_of(stay_of(PAST | results, treatments))
    return feature_matrix(task, task.tests)


def test_peers_see_the_plan_up_to_each_result_and_no_later_result():
    untreated = features({24: 4.0, 48: 5.0})
    treated = features({24: 4.0, 48: 5.0}, Treatment("ihd", 30, 34))

    np.testing.assert_array_equal(features({24: 1.0, 48: 9.0}), untreated)
    np.testing.assert_array_equal(treated[0], untreated[0])
    assert not np.array_equal(treated[1], untreated[1], equal_nan=True)


def test_where_dialysis_is_never_recorded_forecasts_start_under_4_and_later_results_all_count():
    stay = replace(stay_of(PAST | {24: 4.5, 36: 5.0}), untimed_dialysis=None)

    targets = targets_of(origins_in([stay]), KIDNEY)

    assert targets["origin_h"].unique().sort().to_list() == [0, 12]
    assert targets["observed"].max() == 5


@pytest.mark.parametrize(
    ("value", "verdict"), [(0.95, "met"), (0.951, "**missed**"), (None, "**missed**")]
)
def test_a_target_is_marked_by_its_figure(value, verdict):
    assert Target("ratio", Figure(value), most=0.95).row()[-1] == verdict


def test_predictions_are_reused_for_the_same_data_and_version_alone(tmp_path):
    task, other, runs = task_of(stay_of(PAST | {24: 4})), task_of(stay_of(PAST | {24: 5})), []
    first = Method("peer", "1", lambda task: runs.append(task) or task.tests)
    second, unchosen = replace(first, version="2"), Predictions(tmp_path, {"another"})

    for method in (first, first):
        Predictions(tmp_path, None).of(method, task)

    assert len(runs) == 1
    assert unchosen.of(first, other) is None
    assert unchosen.of(second, task) is not None
    assert unchosen.outdated == {"peer"}
