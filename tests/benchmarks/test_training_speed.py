import pytest

from benchmarks.experiments.engine import as_cohort
from benchmarks.experiments.severity import Regime, as_tables, simulate_study
from benchmarks.training_speed import Textbook
from renalcast.cgp.posterior import Conditioning
from renalcast.cgp.traces import Traces
from renalcast.checkpoints.checkpoint import OUTCOME, Checkpoint
from renalcast.checkpoints.recipe import load_recipe
from renalcast.forecasts.encoding import encode


def test_the_peer_is_the_same_model():
    start = Checkpoint.untrained(load_recipe("schulam"))
    values = {path: value + 0.3 for path, value in start.parameter_sets[OUTCOME].items()}
    fixed = ("signals.severity.class_evidence", "signals.severity.effects.0.potency.dose")
    values |= {path: start.parameter_sets[OUTCOME][path] for path in fixed}
    checkpoint = Checkpoint(start.manifest, {OUTCOME: values})
    recipe, prior = checkpoint.recipe, checkpoint.sampler.prior
    traces = simulate_study(0, 8, 1).training[Regime.A]
    encoded = [
        encode(stay.history.as_of(24), recipe.vocabulary, prior.layout).trace
        for stay in as_cohort(as_tables(traces), recipe)
    ]
    expected = Textbook(checkpoint, traces).log_likelihood().item()
    conditioning = Conditioning(prior, Traces(encoded, prior.layout))
    posterior = conditioning.posterior()
    log_densities = conditioning.log_density_given_past(posterior)[posterior.used]
    assert log_densities.sum().item() == pytest.approx(expected, rel=1e-4)
