"""LightGBM quantile regression, tuned on people kept back from its training set."""

import lightgbm
import numpy as np
import polars as pl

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
