"""Patients' records as padded tensors. Hours count from the moment of the forecast."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from renalcast.cgp.dosing import Dosing
from renalcast.cgp.layout import Floats, Layout

Item = TypeVar("Item")
# The most that patients × the square of the largest record's size may come to in one batch.
# Larger batches fall out of the processor's cache.
BATCH_AREA = 60_000


@dataclass(frozen=True, slots=True)
class Trace:
    """One patient. Results are in the order they became known, within the model's window."""

    # When each result became known: its hour, or the end of a span whose middle that is.
    known_h: Floats
    hours: Floats
    signals: NDArray[np.intp]
    values: Floats
    # Multiplies the noise variance, for a result that stands for less than a usual one.
    noise_scales: Floats
    # Results that are never set aside.
    trusted: NDArray[np.bool_]
    dosing: Dosing
    covariates: Floats
    admitted_h: float


def in_chunks(items: Sequence[Item], trace_of: Callable[[Item], Trace]) -> Iterator[list[Item]]:
    """Records of like size together, so that little is padding."""

    def size(item: Item) -> int:
        trace = trace_of(item)
        # Even the shortest record costs about what 30 more rows would.
        return 30 + len(trace.hours) + len(trace.dosing.edges_h)

    chunk: list[Item] = []
    for item in sorted(items, key=size):
        if chunk and len(chunk) * size(item) ** 2 > BATCH_AREA:
            yield chunk
            chunk = []
        chunk.append(item)
    if chunk:
        yield chunk


class ByPatient:
    """Each tensor, array and list that it holds has patients on its first axis."""

    def only(self, chosen: Tensor) -> Self:
        """The same for some of the patients. chosen: their indices."""
        some, places = copy.copy(self), chosen.tolist()
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(some, name, value.index_select(0, chosen))
            elif isinstance(value, ByPatient):
                setattr(some, name, value.only(chosen))
            elif isinstance(value, np.ndarray):
                setattr(some, name, value[places])
            elif isinstance(value, list):
                setattr(some, name, [value[place] for place in places])
        return some


def padded(arrays: Sequence[NDArray[Any]], extra: int = 0) -> NDArray[Any]:
    """Stack along a new leading axis, filling with zeros up to the longest plus `extra`."""
    first = arrays[0]
    shape = (len(arrays), max(map(len, arrays)) + extra, *first.shape[1:])
    stacked = np.zeros(shape, first.dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


class Traces(ByPatient):
    """A batch with one row per result: tensors are (B, n) unless said.

    The last L rows are no results. They stand for each cleared signal at hour 0, so that
    conditioning yields the state from which the future starts.
    """

    def __init__(
        self, traces: Sequence[Trace], layout: Layout, device: torch.device | None = None
    ) -> None:
        self.traces = list(traces)
        self.device = device
        extra = len(layout.cleared)
        hours = padded([trace.hours for trace in traces], extra)
        signals = padded([trace.signals for trace in traces], extra)
        signals[:, signals.shape[1] - extra :] = layout.cleared_signals
        present = np.arange(hours.shape[1]) < np.array([[len(trace.hours)] for trace in traces])
        values = padded([trace.values for trace in traces], extra)
        shifts = layout.shifts[signals] * present
        np.log(values + shifts, out=values, where=layout.is_logged[signals] & present)
        doubtable = present & ~padded([trace.trusted for trace in traces], extra)

        self.hours_array, self.solutes_array, self.present_array = (
            hours,
            layout.solute_of[signals],
            present,
        )
        self.hours = self.tensor(hours)
        self.known_h = self.tensor(padded([trace.known_h for trace in traces], extra))
        self.signals = self.tensor(signals)
        self.present = self.tensor(present)
        self.values = self.tensor(values)  # On the link's scale.
        self.shifts = self.tensor(shifts)
        self.noise_scales = self.tensor(padded([trace.noise_scales for trace in traces], extra))
        self.stray_densities = self.tensor(layout.stray_densities[signals] * doubtable)

        # Features of the means, at each result, cell and knot: (B, ·, X).
        grid_h = np.concatenate([layout.cell_centres_h, layout.knots_h])
        features = layout.features(
            np.concatenate([hours, grid_h[None].repeat(len(traces), 0)], axis=1),
            np.array([trace.covariates for trace in traces]),
            np.array([trace.admitted_h for trace in traces]),
        )
        self.features, self.cell_features, self.knot_features = torch.split(
            self.tensor(features),
            [hours.shape[1], len(layout.cell_centres_h), len(layout.knots_h)],
            dim=1,
        )

    def tensor(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.to(self.device) if self.device else tensor
