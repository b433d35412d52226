"""Records padded into tensors, so that autograd follows a whole batch through the engine."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from renalcast.cgp import clearance
from renalcast.cgp.conditioning import Conditioning, Linearised, Response
from renalcast.cgp.layout import Floats, Layout
from renalcast.cgp.posterior import Inference
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import Rows, Trace
from renalcast.clinical.history import Flags

Item = TypeVar("Item")
# The most that classes × patients × the square of the largest record's size may come to in one
# batch. Larger batches fall out of the processor's cache.
BATCH_AREA = 540_000
# The step of a finite difference. It leaves an error of about this share of the gradient.
NUDGE = 1e-7


def in_chunks(
    items: Sequence[Item], trace_of: Callable[[Item], Trace], layout: Layout
) -> Iterator[list[Item]]:
    """Records of like size together, so that little is padding."""

    def size(item: Item) -> int:
        # Even the shortest record costs about what 30 more rows would.
        return 30 + len(trace_of(item).hours)

    chunk: list[Item] = []
    for item in sorted(items, key=size):
        if chunk and len(layout.spec.classes) * len(chunk) * size(item) ** 2 > BATCH_AREA:
            yield chunk
            chunk = []
        chunk.append(item)
    if chunk:
        yield chunk


def padded(arrays: Sequence[NDArray[Any]], length: int | None = None) -> NDArray[Any]:
    """Stack along a new leading axis, filling with zeros up to `length`, or else the longest."""
    first = arrays[0]
    shape = (len(arrays), length or max(map(len, arrays)), *first.shape[1:])
    stacked = np.zeros(shape, first.dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


class Batch:
    def __init__(
        self, traces: Sequence[Trace], layout: Layout, device: torch.device | None = None
    ) -> None:
        self._traces, self.tensor = traces, partial(torch.as_tensor, device=device)
        each = [Rows.of(trace, layout) for trace in traces]
        self.rows = Rows(*(self.tensor(padded(arrays)) for arrays in zip(*each, strict=True)))

    def linearised(
        self, prior: Prior, known: Flags | None = None
    ) -> tuple[Conditioning, Linearised]:
        """All results, about the modes that a forecast finds from those `known` (B, n), or all.

        Gradients pass through this last step alone.
        """
        if prior.layout.is_linear:
            conditioning = Conditioning(prior, self.rows, None)
            latent = conditioning.past_mean.detach()
        else:
            frozen = prior.frozen()
            patients = [Inference(frozen, trace) for trace in self._traces]
            pasts = [patient.past for patient in patients if patient.past]
            response = clearance_response(prior, pasts) if pasts else None
            conditioning = Conditioning(prior, self.rows, response)
            used = self.rows.is_result.numpy(force=True) if known is None else known
            latent = self.tensor(np.stack(list(map(_mode, patients, used)), 1))
        return conditioning, conditioning.linearised_at(latent, self.rows.is_result)


def _mode(patient: Inference, padded_used: Flags) -> Floats:
    found, _ = patient.converged(padded_used[: len(patient.rows.hours)])
    return np.asarray(found.latent)


def clearance_response(prior: Prior, pasts: list[clearance.Past]) -> Response:
    return partial(_Clearance.apply, pasts, prior.log_scales, prior.rate_loadings.numpy(force=True))


class _Clearance(torch.autograd.Function):
    """The compiled clearance response. Its only parameters are a few scales for each solute, so
    their gradient is taken by nudging each in turn.
    """

    @staticmethod
    def forward(
        context: Any, pasts: list[clearance.Past], scales: Tensor, loadings: Floats, latent: Tensor
    ) -> tuple[Tensor, ...]:
        log_scales = scales.numpy(force=True)
        latents = latent.numpy(force=True).swapaxes(0, 1).copy()
        found = [
            clearance.linearise(past, log_scales, loadings, own)
            for past, own in zip(pasts, latents, strict=True)
        ]
        context.inputs = log_scales, loadings, list(zip(pasts, latents, found, strict=True))
        return tuple(latent.new_tensor(_by_class(part)) for part in zip(*found, strict=True))

    @staticmethod
    def backward(context: Any, *pulls: Tensor) -> tuple[None, Tensor, None, None]:
        log_scales, loadings, patients = context.inputs
        on_response, on_jacobian = (pull.numpy(force=True) for pull in pulls)
        gradient = np.zeros_like(log_scales)
        for rate, nudge in enumerate(NUDGE * np.eye(log_scales.shape[1])):
            for patient, (past, latent, (response, jacobian)) in enumerate(patients):
                moved = clearance.linearise(past, log_scales + nudge, loadings, latent)
                own = np.s_[:, patient, : len(past.solutes)]
                change = (moved[0] - response) * on_response[own]
                change += np.vecdot(moved[1] - jacobian, on_jacobian[own])
                # Rows of no solute do not change, so it is harmless that -1 indexes the last.
                np.add.at(gradient[:, rate], past.solutes, change.sum(0) / NUDGE)
        return None, pulls[0].new_tensor(gradient), None, None


def _by_class(arrays: Sequence[Floats]) -> Floats:
    """From each patient's (C, n, …) to the batch's (C, B, n, …), with the rows padded."""
    return np.moveaxis(padded([own.swapaxes(0, 1) for own in arrays]), 2, 0).copy()
