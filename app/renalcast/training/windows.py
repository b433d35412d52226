"""Stays cut into windows as long as the model's, and mini-batches drawn from them."""

from collections.abc import Sequence

import numpy as np

from renalcast.cgp.posterior import Conditioning
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import Trace, Traces
from renalcast.checkpoints.recipe import Recipe
from renalcast.clinical.history import History
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.usable import trusted_until_h
from renalcast.errors import InvalidCohort, InvalidRequest
from renalcast.forecasts.encoding import encode


def window_ends_h(stay: Stay, recipe: Recipe) -> list[float]:
    """Windows that end on a result of the main signal, and hold each such result once."""
    hours = stay.history.series[recipe.vocabulary.main_signal].hours
    hours = hours[hours <= trusted_until_h(stay, recipe)]
    ends_h = []
    while len(hours):
        ends_h.append(float(hours[-1]))
        hours = hours[hours < hours[-1] - recipe.vocabulary.window_hours]
    return ends_h


class Windows:
    """Holds only where each window is, and encodes it when drawn, so memory stays small."""

    def __init__(
        self, cohorts: Sequence[Sequence[Stay]], chosen: Sequence[Sequence[int]], recipe: Recipe
    ) -> None:
        """`chosen` lists, for each cohort, the indices of the stays to use."""
        self.cohorts = cohorts
        self.vocabulary, self.layout = recipe.vocabulary, recipe.layout()
        self.places = [
            (source, index, end_h)
            for source, indices in enumerate(chosen)
            for index in indices
            for end_h in window_ends_h(cohorts[source][index], recipe)
        ]
        # A cohort is drawn by the root of its size, or a large one would drown the others.
        sources = np.array([source for source, _, _ in self.places], dtype=int)
        self.weights = np.bincount(sources)[sources] ** -0.5

    def __len__(self) -> int:
        return len(self.places)

    def draw(self, size: int, generator: np.random.Generator) -> list[int]:
        """Distinct windows: all of them, if there are no more than `size`."""
        if size >= len(self):
            return list(range(len(self)))
        chances = self.weights / self.weights.sum()
        return [int(index) for index in generator.choice(len(self), size, False, chances)]

    def history(self, window: int) -> History:
        source, index, end_h = self.places[window]
        return self.cohorts[source][index].history.as_of(end_h)

    def condition(self, prior: Prior, batch: Traces) -> Conditioning:
        return Conditioning(prior, batch)

    def trace(self, window: int) -> Trace:
        try:
            return encode(self.history(window), self.vocabulary, self.layout).trace
        except InvalidRequest as error:
            source, index, _ = self.places[window]
            stay = self.cohorts[source][index]
            raise InvalidCohort(f"patient {stay.patient_id}: {error}") from None
