"""LightGBM quantile regression and BART, each tuned on people kept back from its training set."""

import lightgbm
import numpy as np
import polars as pl
from stochtree import BARTModel

from benchmarks.peers.features import feature_matrix
from benchmarks.peers.task import PERCENTS, Task, log_ratios, predictions

CHANCES = np.array(PERCENTS) / 100
BOOSTING = {
    "objective": "quantile",
    "learning_rate": 0.06,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "num_threads": 1,
    "verbosity": -1,
}
TREE_SHAPES = [
    {"num_leaves": 8, "min_data_in_leaf": 40},
    {"num_leaves": 24, "min_data_in_leaf": 60},
    {"num_leaves": 48, "min_data_in_leaf": 200},
]
MAX_ROUNDS = 800
BART_ROWS = 12_000
BART_TREES = (50, 150)


def boosted(task: Task, chances: np.ndarray = CHANCES) -> pl.DataFrame:
    """The median chooses the shape of the trees, and each quantile its own number of them."""
    examples = task.main_examples
    features, outcomes = feature_matrix(task, examples), log_ratios(examples)
    validates, weights = examples["validates"].to_numpy(), examples["weight"].to_numpy()

    def dataset(rows: np.ndarray) -> lightgbm.Dataset:
        return lightgbm.Dataset(features[rows], outcomes[rows], weight=weights[rows])

    def tuned(chance: float, shape: dict) -> lightgbm.Booster:
        return lightgbm.train(
            BOOSTING | shape | {"alpha": chance},
            dataset(~validates),
            MAX_ROUNDS,
            valid_sets=[dataset(validates)],
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        )

    medians = [(tuned(0.5, shape), shape) for shape in TREE_SHAPES]
    median, shape = min(medians, key=lambda fit: fit[0].best_score["valid_0"]["quantile"])
    asked = feature_matrix(task, task.main_tests)
    found = [
        (median if chance == 0.5 else tuned(chance, shape)).predict(asked) for chance in chances
    ]
    return predictions(task.main_tests, np.column_stack(found) * np.ones(len(PERCENTS)))


def boosted_median(task: Task) -> pl.DataFrame:
    """For comparisons of the error alone. Every quantile is the median."""
    return boosted(task, np.array([0.5]))


def bart(task: Task) -> pl.DataFrame:
    """With a variance forest. Its normal errors suit these data badly, so quantiles are those of
    the standardised errors in the people kept back."""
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
    fitted, checked = order[~validates[order]][:BART_ROWS], order[validates[order]][:BART_ROWS]
    fits = []
    for trees in BART_TREES:
        centres, spreads = _sample_bart(
            features[fitted], outcomes[fitted], np.vstack([features[checked], asked]), trees
        )
        misses = outcomes[checked] - centres[: len(checked)]
        shape = np.quantile(misses / spreads[: len(checked)], CHANCES)
        quantiles = centres[:, None] + spreads[:, None] * shape
        misses = outcomes[checked, None] - quantiles[: len(checked)]
        fits.append(((misses * (CHANCES - (misses < 0))).mean(), quantiles[len(checked) :]))
    return predictions(task.main_tests, min(fits, key=lambda fit: fit[0])[1])


def _sample_bart(
    features: np.ndarray, outcomes: np.ndarray, asked: np.ndarray, trees: int
) -> tuple[np.ndarray, np.ndarray]:
    model = BARTModel()
    model.sample(
        features,
        outcomes,
        num_gfr=4,
        num_burnin=80,
        num_mcmc=80,
        general_params={"random_seed": 0, "num_threads": 1, "sample_sigma2_global": False},
        mean_forest_params={"num_trees": trees, "min_samples_leaf": 40},
        variance_forest_params={"num_trees": 15, "min_samples_leaf": 100},
    )
    draws = model.predict(asked, terms=["y_hat", "variance_forest"])
    variances = draws["variance_forest_predictions"].mean(1) + draws["y_hat"].var(1)
    return draws["y_hat"].mean(1), np.sqrt(variances)
