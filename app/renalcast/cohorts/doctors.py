"""Learning from stays how their doctors measured and treated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.recipe import Recipe
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.usable import trusted_until_h
from renalcast.policy.experience import Experience
from renalcast.policy.fitting import Record, blank_policy, fit_policy
from renalcast.policy.model import Policy, Process

# Enough to scale the signals, and to tell what share of stays was treated.
STAYS_SAMPLED = 2_000


def learn_doctors(
    recipe: Recipe,
    stays: Sequence[Stay],
    seed: int = 0,
    parent: Checkpoint | None = None,
    on_stay: Callable[[int], None] = lambda _: None,
) -> tuple[Policy, Experience]:
    """The stays must pass `reason_to_leave_out`. A parent's policy is the prior, and its
    experience is added.
    """
    picked = np.random.default_rng(seed).permutation(len(stays))[:STAYS_SAMPLED]
    sample = [stays[index].history for index in picked.tolist()]
    prior = blank_policy(Process(recipe.vocabulary, recipe.layout()), sample)
    if parent and parent.policy:
        prior = _continued(parent.policy, prior)
    treated = sum(bool(history.treatments) for history in sample) * len(stays) // len(sample)

    def records() -> Iterator[Record]:
        for done, stay in enumerate(stays, 1):
            last_result_h = max(series.hours[-1] for series in stay.history.series.values())
            last_h = min(float(last_result_h), trusted_until_h(stay, recipe))
            yield Record(stay.history, last_h, stay.untimed_dialysis is not None)
            on_stay(done)

    policy, experience = fit_policy(prior, records(), len(stays), treated, seed)
    return policy, (experience + parent.experience if parent else experience)


def _continued(earlier: Policy, blank: Policy) -> Policy:
    """The earlier scales stay, as its counts rest on them, but for signals it never saw."""
    unseen = (earlier.centres == 0) & (earlier.spreads == 1)
    return replace(
        earlier,
        centres=np.where(unseen, blank.centres, earlier.centres),
        spreads=np.where(unseen, blank.spreads, earlier.spreads),
        correlations=np.where(unseen, blank.correlations, earlier.correlations),
    )
