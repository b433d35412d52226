import pytest

from benchmarks.experiments.engine import as_cohort
from benchmarks.experiments.severity import Regime, as_tables, simulate_study
from benchmarks.training_speed import Textbook
from renalcast.cgp.building import build_prior
from renalcast.checkpoints.checkpoint import OUTCOME, Checkpoint
from renalcast.checkpoints.recipe import load_recipe
from renalcast.forecasts.encoding import encode
from renalcast.training.batches import Batch
from renalcast.training.objective import log_densities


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
    prior, batch = build_prior(prior.layout, values), Batch(encoded, prior.layout)
    found = log_densities(prior, batch)[batch.rows.is_result]
    assert found.sum().item() == pytest.approx(expected, rel=1e-4)
