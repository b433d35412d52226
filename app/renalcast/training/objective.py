"""The likelihood: the log density of each result given all that came before it.

Summed over a record this is the outcome term of the marked point process's likelihood, which
the doctors' policy does not enter.
"""

import torch
from torch import Tensor

from renalcast.cgp.posterior import Conditioning
from renalcast.cgp.prior import Prior
from renalcast.checkpoints.recipe import Recipe


def signal_weights(prior: Prior, recipe: Recipe) -> Tensor:
    stated = recipe.training.signal_weights
    return prior.noise_variance.new_tensor([stated.get(name, 1.0) for name in prior.layout.signals])


def log_likelihood(conditioning: Conditioning, recipe: Recipe) -> Tensor:
    """Summed over a batch's results, each weighted as the recipe weights its signal."""
    prior, batch = conditioning.prior, conditioning.batch
    mode = conditioning.first_guess(batch.present).detach()
    if not prior.layout.is_linear:
        with torch.no_grad():
            mode = conditioning.converge(mode, batch.present).latent
    posterior = conditioning.linearised_at(mode, batch.present)
    # A stray result must not stretch the model to cover it.
    stray = batch.tensor(prior.layout.stray_densities).log()[batch.signals]
    log_densities = torch.logaddexp(conditioning.log_density_given_past(posterior), stray)
    return (log_densities * signal_weights(prior, recipe)[batch.signals] * batch.present).sum()
