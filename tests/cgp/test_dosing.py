import numpy as np
import pytest

from renalcast.cgp.dosing import Dosing, Run
from renalcast.cgp.sampling import class_shares

HOURS = np.array([-1.0, 1.0, 3.0, 5.0, 11.0])
OVERLAPPING = [Run(0, 0, 10, 1.0), Run(1, 2, 4, 1.0), Run(0, 4, 6, 2.0), Run(0, 0, 10, 1.0)]


@pytest.mark.parametrize("runs", [OVERLAPPING, OVERLAPPING[::-1]])
def test_overlapping_runs_never_add_up(runs):
    rates = Dosing.from_runs(runs, 2, one_at_a_time=True).after(HOURS)[..., 0]
    assert rates.tolist() == [[0, 0], [1, 0], [0, 1], [2, 0], [0, 0]]


def test_separate_therapies_may_run_together():
    rates = Dosing.from_runs(OVERLAPPING, 2, one_at_a_time=False).after(HOURS)[..., 0]
    assert rates.tolist() == [[0, 0], [1, 0], [1, 1], [2, 0], [0, 0]]


def test_each_class_gets_exactly_its_share_of_the_draws():
    weights = np.array([0.003, 0.0, 0.61, 0.387])
    shares = class_shares(weights, 64)
    assert shares.mean(-1) == pytest.approx(weights)
    assert shares.sum(0) == pytest.approx(1.0)
