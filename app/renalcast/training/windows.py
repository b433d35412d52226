"""Stays cut into windows as long as the model's, and mini-batches drawn from them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from renalcast.cgp.traces import Trace
from renalcast.checkpoints.recipe import Recipe
from renalcast.clinical.history import History
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.usable import trusted_until_h
from renalcast.errors import InvalidCohort, InvalidRequest
from renalcast.forecasts.encoding import encode


class Place(NamedTuple):
    source: int
    stay: int
    end_h: float
    # How many results of the main signal the window holds.
    results: int


def window_ends(stay: Stay, recipe: Recipe) -> Iterator[tuple[float, int]]:
    """Windows that end on a result of the main signal, and hold each such result once."""
    hours = stay.history.series[recipe.vocabulary.main_signal].hours
    hours = hours[hours <= trusted_until_h(stay, recipe)]
    while len(hours):
        earlier = hours[hours < hours[-1] - recipe.vocabulary.window_hours]
        yield float(hours[-1]), len(hours) - len(earlier)
        hours = earlier


class Windows:
    """Holds only where each window is, and encodes it when drawn, so memory stays small."""

    def __init__(
        self, cohorts: Sequence[Sequence[Stay]], places: Sequence[Place], recipe: Recipe
    ) -> None:
        self.cohorts, self.places, self.recipe = cohorts, places, recipe
        self.vocabulary, self.layout = recipe.vocabulary, recipe.layout()
        # A cohort is drawn by the root of its size, or a large one would drown the others.
        sources = np.array([place.source for place in self.places], dtype=int)
        self.weights = np.bincount(sources)[sources] ** -0.5

    @classmethod
    def of(
        cls, cohorts: Sequence[Sequence[Stay]], chosen: Sequence[Sequence[int]], recipe: Recipe
    ) -> "Windows":
        """`chosen` lists, for each cohort, the indices of the stays to use."""
        places = [
            Place(source, index, *end)
            for source, indices in enumerate(chosen)
            for index in indices
            for end in window_ends(cohorts[source][index], recipe)
        ]
        return cls(cohorts, places, recipe)

    def __len__(self) -> int:
        return len(self.places)

    def draw(self, size: int, generator: np.random.Generator) -> list[int]:
        """Distinct windows: all of them, if there are no more than `size`."""
        if size >= len(self):
            return list(range(len(self)))
        chances = self.weights / self.weights.sum()
        return [int(index) for index in generator.choice(len(self), size, False, chances)]

    def stay(self, window: int) -> Stay:
        place = self.places[window]
        return self.cohorts[place.source][place.stay]

    def history(self, window: int) -> History:
        return self.stay(window).history.as_of(self.places[window].end_h)

    def trace(self, window: int) -> Trace:
        return self.encoded(self.stay(window), self.places[window].end_h, -math.inf)

    def encoded(self, stay: Stay, end_h: float, known_by_h: float) -> Trace:
        try:
            return encode(stay.history.as_of(end_h), self.vocabulary, self.layout, known_by_h).trace
        except InvalidRequest as error:
            raise InvalidCohort(f"patient {stay.patient_id}: {error}") from None
