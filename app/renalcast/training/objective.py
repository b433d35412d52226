"""The training objective: the log density of each result given all that came before it.

Summed over a record this is the outcome term of the marked point process's likelihood, which
the doctors' policy does not enter. Scoring further ahead would let it back in, because the
patients who then stayed untreated are those who improved.
"""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from renalcast.cgp.posterior import Conditioning
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import Trace, Traces

# Records of like length are padded together, this many at a time.
CHUNK = 24


def log_score(
    prior: Prior,
    traces: Sequence[Trace],
    signal_weights: Mapping[str, float],
    condition: Callable[[Prior, Traces], Conditioning] = Conditioning,
) -> Tensor:
    """The weighted sum of log densities over all results."""
    like = prior.noise_variance
    weights = like.new_tensor([signal_weights.get(name, 1.0) for name in prior.layout.signals])
    ordered = sorted(traces, key=lambda trace: len(trace.hours))
    total = like.new_zeros(())
    for first in range(0, len(ordered), CHUNK):
        batch = Traces(ordered[first : first + CHUNK], prior.layout, like.device)
        conditioning = condition(prior, batch)
        with torch.no_grad():
            mode = conditioning.converge(batch.present).latent
        posterior = conditioning.linearised_at(mode, batch.present)
        # A stray result must not stretch the model to cover it.
        stray = like.new_tensor(prior.layout.stray_densities).log()[batch.signals]
        log_densities = torch.logaddexp(conditioning.log_density_given_past(posterior), stray)
        total = total + (log_densities * weights[batch.signals] * batch.present).sum()
    return total
