"""Bayesian additive regression trees, tuned on people kept back from the training set."""

import numpy as np
import polars as pl
from stochtree import BARTModel

from benchmarks.peers.features import feature_matrix
from benchmarks.peers.task import PERCENTS, Task, log_ratios, predictions

CHANCES = np.array(PERCENTS) / 100
ROWS = 12_000
# Trees for the mean, the fewest rows in one of their leaves, and trees for the variance.
SHAPES = ((20, 150, 15), (50, 100, 0), (120, 40, 15))


def bart(task: Task) -> pl.DataFrame:
    """Normal errors suit these data badly, so quantiles come from those of the people kept back."""
    examples = task.main_examples
    features, outcomes = feature_matrix(task, examples), log_ratios(examples)
    asked = feature_matrix(task, task.main_tests)
    # BART takes no missing values: one below the least lets a single split tell them apart.
    lowest = np.where(np.isnan(features), np.inf, features).min(0)
    features, asked = (np.where(np.isnan(each), lowest - 1, each) for each in (features, asked))
    varies = features.max(0) > features.min(0)
    features, asked = features[:, varies].astype(float), asked[:, varies].astype(float)

    weights, validates = examples["weight"].to_numpy(), examples["validates"].to_numpy()
    # Sampling is slow, so it sees a draw of the rows, by their weights.
    order = np.argsort(np.random.default_rng(0).exponential(size=len(weights)) / weights)
    fitted, checked = order[~validates[order]][:ROWS], order[validates[order]][:ROWS]
    fits = []
    for forest in SHAPES:
        centres, spreads = _sample_bart(
            features[fitted], outcomes[fitted], np.vstack([features[checked], asked]), *forest
        )
        misses = outcomes[checked] - centres[: len(checked)]
        shape = np.quantile(misses / spreads[: len(checked)], CHANCES)
        quantiles = centres[:, None] + spreads[:, None] * shape
        misses = outcomes[checked, None] - quantiles[: len(checked)]
        fits.append(((misses * (CHANCES - (misses < 0))).mean(), quantiles[len(checked) :]))
    return predictions(task.main_tests, min(fits, key=lambda fit: fit[0])[1])


def _sample_bart(
    features: np.ndarray,
    outcomes: np.ndarray,
    asked: np.ndarray,
    trees: int,
    leaf: int,
    variance_trees: int,
) -> tuple[np.ndarray, np.ndarray]:
    model = BARTModel()
    model.sample(
        features,
        outcomes,
        num_gfr=10,
        num_burnin=40,
        num_mcmc=80,
        general_params={
            "random_seed": 0,
            "num_threads": 1,
            "sample_sigma2_global": not variance_trees,
        },
        mean_forest_params={"num_trees": trees, "min_samples_leaf": leaf},
        variance_forest_params={"num_trees": variance_trees, "min_samples_leaf": 100},
    )
    if not variance_trees:
        return model.predict(asked, terms="y_hat", type="mean"), np.ones(len(asked))
    draws = model.predict(asked, terms=["y_hat", "variance_forest"])
    variances = draws["variance_forest_predictions"].mean(1) + draws["y_hat"].var(1)
    return draws["y_hat"].mean(1), np.sqrt(variances)
