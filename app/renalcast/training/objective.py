"""The likelihood: the log density of each result given all that came before it.

Summed over a record this is the outcome term of the marked point process's likelihood, which
the doctors' policy does not enter.
"""

import torch
from torch import Tensor

from renalcast.cgp.prior import Prior
from renalcast.checkpoints.recipe import Recipe
from renalcast.training.batches import Batch


def signal_weights(prior: Prior, recipe: Recipe) -> Tensor:
    stated = recipe.training.signal_weights
    weights = [stated.get(name, 1.0) for name in prior.layout.signals]
    like: Tensor = prior.noise_variance
    return like.new_tensor(weights)


def log_densities(prior: Prior, batch: Batch) -> Tensor:
    """Each result's log density under the mixture, given only the rows before it: (B, n)."""
    conditioning, found = batch.linearised(prior)
    weighted = conditioning.evidence_weights * found.log_densities
    earlier = (weighted.cumsum(-1) - weighted) / conditioning.freshness
    log_weights = (prior.class_log_prior(batch.rows.features) + earlier).log_softmax(0)
    return torch.logsumexp(log_weights + found.log_densities, 0)


def log_likelihood(prior: Prior, batch: Batch, recipe: Recipe) -> Tensor:
    """Summed over a batch's results, each weighted as the recipe weights its signal."""
    signals = batch.rows.signals
    # A stray result must not stretch the model to cover it.
    stray = batch.tensor(prior.layout.log_stray_densities)[signals]
    bounded = torch.logaddexp(log_densities(prior, batch), stray)
    total: Tensor = (bounded * signal_weights(prior, recipe)[signals] * batch.rows.is_result).sum()
    return total
