"""The additive response: treatment effects and lost function, added on the link's scale."""

import torch
from torch import Tensor

from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import ByPatient, Traces, padded


class AdditiveResponse(ByPatient):
    """What the latent vector adds to each past result of an additive signal."""

    def __init__(self, prior: Prior, batch: Traces) -> None:
        layout = prior.layout
        self.n_traits = layout.n_traits
        edges_h = batch.tensor(padded([trace.dosing.edges_h for trace in batch.traces]))
        jumps = batch.tensor(padded([trace.dosing.jumps[..., 0] for trace in batch.traces]))
        steps = prior.step_responses(batch.hours[:, :, None] - edges_h[:, None])
        responses = (steps.mT @ jumps[:, None]).flatten(2)
        # The effects are linear in the traits, with these slopes: (B, 1, n, T).
        effects = prior.effects.flatten(1, 2)[batch.signals]
        self.gains = (responses[..., None] * effects).sum(2)[:, None]

        self.reads_function = layout.n_past_cells > 0
        cells = batch.tensor(layout.past_cell(batch.hours_array))[:, None]
        self.columns = (cells + self.n_traits).expand(-1, len(layout.spec.classes), -1)
        self.weights = prior.loss_weights[batch.signals].mT
        self.midpoints = prior.loss_midpoints[batch.signals][:, None]

    def linearise(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """latent: (B, C, T + F). Returns the response (B, C, n) and its slopes (B, C, n, T + F)."""
        response = latent[..., : self.n_traits] @ self.gains[:, 0].mT
        jacobian = latent.new_zeros(*response.shape, latent.shape[-1])
        jacobian[..., : self.n_traits] = self.gains
        if not self.reads_function:
            return response, jacobian
        lost = torch.sigmoid(self.midpoints - latent.gather(2, self.columns))
        slopes = self.weights * lost * (lost - 1)
        jacobian.scatter_(3, self.columns[..., None], slopes[..., None])
        return response + self.weights * lost, jacobian
