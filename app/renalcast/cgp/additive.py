"""The additive response: treatment effects and lost function, added on the link's scale."""

from renalcast.cgp.arrays import Array, library_of
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import Rows


class AdditiveResponse:
    """gains · traits + weight · sigmoid(midpoint − function) at each row, or 0 if it is cleared."""

    def __init__(self, prior: Prior, rows: Rows) -> None:
        xp, layout = library_of(rows.hours), prior.layout
        steps = prior.step_responses(rows.hours[..., None] - rows.edges_h[..., None, :])
        responses = steps.mT @ rows.jumps[..., None, :, :]
        gains = xp.einsum("...rk,...rkt->...t", responses, prior.effects[rows.signals])
        # A model without function has no cells, and its rows read the last line, of zeros.
        picks = xp.eye(layout.n_past + 1, layout.n_past, dtype=gains.dtype, device=gains.device)
        # Both are slopes on the latent vector: (…, n, T + F).
        self._gains = gains @ picks[: layout.n_traits]
        self._in_cell = picks[layout.n_traits + rows.cells]
        self._weights = prior.loss_weights[:, rows.signals]
        self._midpoints = prior.loss_midpoints[rows.signals]

    def linearise(self, latent: Array) -> tuple[Array, Array]:
        """latent: (C, …, T + F). Returns the response (C, …, n) and its slopes on the latent."""
        effect = (self._gains @ latent[..., None])[..., 0]
        function = (self._in_cell @ latent[..., None])[..., 0]
        # The sigmoid, in a form that cannot overflow.
        lost = (1 + library_of(latent).tanh((self._midpoints - function) / 2)) / 2
        on_function = self._weights * lost * (lost - 1)
        return effect + self._weights * lost, self._gains + on_function[..., None] * self._in_cell
