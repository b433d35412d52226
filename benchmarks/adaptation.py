"""Does adapting the shipped model to 50 stays of another ward beat both alternatives?

    python -m benchmarks.adaptation [--stays 50] [--test-stays 300] [--steps N] [--seed 0]

The alternatives are the shipped model as it is, and its recipe trained on those stays alone.
Ratios are paired, with 95% intervals from resampling the test patients.
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.experiments.engine import with_training, without_refits
from benchmarks.experiments.results import table
from benchmarks.experiments.wards import plan_targets, simulated_ward
from renalcast.cgp.tuning import tune_process
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.store import load_checkpoints
from renalcast.cohorts.cohort import Cohort
from renalcast.cohorts.simulator.settings import Settings
from renalcast.evaluation.bootstrap import Bootstrap, Figure, mean_of
from renalcast.evaluation.forecasting import forecast_targets
from renalcast.evaluation.measures import covered, crps, error
from renalcast.evaluation.targets import TARGET, Origin, drawn_by_lot, origin_hours, targets_of
from renalcast.training.train import Options, train

FORECASTS_PER_STAY = 4
ADAPTED = "Adapted"


def factual_targets(cohort: Cohort, checkpoint: Checkpoint) -> pl.DataFrame:
    vocabulary = checkpoint.recipe.vocabulary
    origins = [Origin(stay, hour) for stay in cohort for hour in origin_hours(stay, vocabulary)]
    drawn = drawn_by_lot(len(origins), FORECASTS_PER_STAY * len(cohort), seed=0)
    return targets_of([origins[n] for n in drawn], vocabulary).filter(signal=vocabulary.main_signal)


def rows_for(
    models: dict[str, Checkpoint], cohort: Cohort, targets: pl.DataFrame
) -> list[list[str]]:
    scored = {name: forecast_targets(own, cohort, targets).scored for name, own in models.items()}
    adapted = scored[ADAPTED].select(*TARGET, adapted_error=error(), adapted_crps=crps())
    bootstrap = Bootstrap(targets["person"])
    measures = {
        "mae": mean_of(error()),
        "crps": mean_of(crps()),
        "coverage": mean_of(covered(90)),
        "mae_ratio": (pl.col("adapted_error"), error()),
        "crps_ratio": (pl.col("adapted_crps"), crps()),
    }
    rows = []
    for name, own in scored.items():
        *plain, mae_ratio, crps_ratio = bootstrap.figures(
            own.join(adapted, TARGET), measures
        ).values()
        ratios = (
            ["", ""] if name == ADAPTED else [with_interval(mae_ratio), with_interval(crps_ratio)]
        )
        rows.append([name, *(f"{figure.value:.3f}" for figure in plain), *ratios])
    return rows


def with_interval(figure: Figure) -> str:
    return f"{figure.value:.3f} ({figure.lower:.3f} to {figure.upper:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stays", type=int, default=50)
    parser.add_argument("--test-stays", type=int, default=300)
    parser.add_argument("--steps", type=int, help="default: the recipe's")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tune_process()
    (shipped,) = load_checkpoints(None)
    recipe = without_refits(with_training(shipped.recipe, steps=arguments.steps))
    with tempfile.TemporaryDirectory() as scratch:
        small = Settings(stays=arguments.stays, seed=2 * arguments.seed, ward="trauma")
        fresh = Settings(stays=arguments.test_stays, seed=2 * arguments.seed + 1, ward="trauma")
        taught = simulated_ward(small, recipe, Path(scratch, "taught"))
        tested = simulated_ward(fresh, recipe, Path(scratch, "tested"))
        tests = {
            "As treated": factual_targets(tested, shipped),
            "Other plans": plan_targets(Path(scratch, "tested"), tested, recipe),
        }
    models = {
        "Shipped": shipped,
        "From nothing": train(recipe, [taught]),
        ADAPTED: train(recipe, [taught], Options(parent=shipped)),
    }
    rows = [[test, *row] for test, own in tests.items() for row in rows_for(models, tested, own)]
    print(
        f"Creatinine up to 72 h ahead in {len(tested)} trauma stays, in mg/dL, after {len(taught)} "
        f"stays and up to {recipe.training.steps} steps.\n"
    )
    ratios = ["Adapted MAE over this", "Adapted CRPS over this"]
    print(table(["Test", "Model", "MAE", "CRPS", "In the 90% band", *ratios], rows))


if __name__ == "__main__":
    main()
