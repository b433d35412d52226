import pytest
import torch

from renalcast.training.stopping import Kept


@pytest.mark.parametrize(
    ("score", "step"),
    [([1, 1, 1, 1], 50), ([2, -2, 1, -1.5], 50), ([-1, -1.2, -0.8, -1], 0), ([torch.nan] * 4, 0)],
    ids=["better", "worse by chance", "surely worse", "broken"],
)
def test_later_parameters_are_kept_unless_they_are_surely_worse(score, step):
    kept = Kept.starting(torch.zeros(1), torch.zeros(4))
    assert kept.after(torch.ones(1), 50, torch.tensor(score).float()).step == step


def test_a_slow_decline_is_judged_against_the_best():
    kept, noise = Kept.starting(torch.zeros(1), torch.zeros(4)), torch.tensor([1.0, -1, 1, -1])
    for step in (1, 2, 3):
        kept = kept.after(torch.ones(1), step, noise - 0.4 * step)
    assert kept.step == 1
