"""Forecast accuracy against supervised peers, as the Markdown tables of docs/accuracy.md.

    python -m benchmarks.accuracy [--parts real ward shipped] [--methods kidney] [--folds 0]

`real` is cross-validation by person on open ICU data. `ward` trains on 300 simulated stays and
tests on others. `shipped` scores the shipped checkpoint as it is. Predictions are kept on disk,
so `--methods kidney` fits that one alone and shows the others as they last ran.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs
import polars as pl

from benchmarks import accuracy_tables as tables
from benchmarks.accuracy_tasks import CHALLENGE, EICU, FOLDS, MIMIC, RealStays, SimulatedWard
from benchmarks.peers import bart, boosting, engine, lstm
from benchmarks.peers.cache import Method, Predictions, digest, peer_code, product_code
from benchmarks.peers.task import Task
from renalcast.cgp.tuning import tune_process
from renalcast.checkpoints.choice import choose_checkpoint
from renalcast.checkpoints.recipe import Recipe, load_recipe
from renalcast.checkpoints.store import load_checkpoints
from renalcast.evaluation.evaluate import evaluate

RESULTS = "\n## Results\n"
PARTS = ("real", "ward", "shipped")
SUPERVISED = {
    method.name: method
    for method in (
        Method(tables.LAST_VALUE, peer_code(), engine.last_value),
        Method(tables.BOOSTED, peer_code("features", "boosting"), boosting.boosted),
        Method(tables.BART, peer_code("features", "bart"), bart.bart),
        Method(tables.LSTM, peer_code("features", "lstm"), lstm.lstm),
    )
}


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments = arguments
        arguments.cache.mkdir(parents=True, exist_ok=True)
        self.predictions = Predictions(
            arguments.cache, arguments.methods and set(arguments.methods)
        )
        self.ours = self._fitted(tables.OURS, load_recipe(arguments.recipe))
        self.additive = self._fitted(tables.ADDITIVE, load_recipe(tables.ADDITIVE))
        if {"ward", "shipped"} & set(arguments.parts):
            self.simulated = SimulatedWard(scratch)

    def real(self) -> Iterator[str]:
        stays = RealStays(self.arguments.data)
        tasks = [stays.task(fold) for fold in self.arguments.folds]
        found = self._run([*SUPERVISED.values(), self.additive, self.ours], tasks)
        yield from tables.real_stays(pl.concat(task.tests for task in tasks), found)

    def ward(self) -> Iterator[str]:
        task = self.simulated.day_7()
        found = self._run([*SUPERVISED.values(), self.additive, self.ours], [task])
        yield from tables.day_7(task.tests, found)

        task, version = self.simulated.counterfactuals(), SUPERVISED[tables.BOOSTED].version
        boosted = Method(tables.BOOSTED, version, boosting.boosted_median)
        told = Method(tables.TOLD, version, boosting.boosted_median)
        found = self._run([SUPERVISED[tables.LAST_VALUE], boosted], [task])
        found |= self._run([told], [self.simulated.told_the_truth()])
        found |= self._run([self.additive, self.ours], [task])
        yield from tables.confounded(task.tests, found)

    def shipped(self) -> Iterator[str]:
        checkpoint = choose_checkpoint(load_checkpoints(self.arguments.models), None)
        task = self.simulated.counterfactuals()
        yield f"The shipped checkpoint is {checkpoint.name} {checkpoint.version}."
        yield from tables.shipped_on_ward(task.tests, engine.served(checkpoint, task))
        overall = {}
        for name in (MIMIC, EICU, CHALLENGE):
            run = evaluate([checkpoint], self.arguments.data / name)
            overall[name] = run.evaluation.models[0].accuracy[0].figures
        yield from tables.shipped_on_real_stays(overall)

    def _fitted(self, name: str, recipe: Recipe) -> Method:
        def predict(task: Task) -> pl.DataFrame:
            return engine.served(engine.trained(recipe, task, self.arguments.cache), task)

        return Method(name, digest(recipe, product_code()), predict)

    def _run(self, methods: list[Method], tasks: list[Task]) -> dict[str, pl.DataFrame]:
        found = {each.name: [self.predictions.of(each, task) for task in tasks] for each in methods}
        return {
            name: pl.concat(parts)
            for name, parts in found.items()
            if all(part is not None for part in parts)
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    methods = [*SUPERVISED, tables.TOLD, tables.ADDITIVE, tables.OURS]
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--methods", nargs="+", choices=methods, help="those to fit; default: all")
    parser.add_argument("--folds", nargs="+", type=int, choices=range(FOLDS), default=range(FOLDS))
    parser.add_argument("--recipe", default="kidney", help="a recipe to fit in place of kidney")
    parser.add_argument("--models", type=Path, help="a checkpoint in place of the shipped one")
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(__file__).parents[2] / "shared/data/tidy",
        help=f"the folder of the cohorts {MIMIC}, {EICU} and {CHALLENGE}",
    )
    default_cache = platformdirs.user_cache_path("renalcast") / "accuracy"
    parser.add_argument("--cache", type=Path, default=default_cache)
    parser.add_argument("--write", type=Path, help=f"a page whose {RESULTS.strip()!r} to replace")
    arguments = parser.parse_args()
    if {"real", "shipped"} & set(arguments.parts) and not (arguments.data / MIMIC).is_dir():
        parser.error(f"{arguments.data} has no {MIMIC}; give --data, or run --parts ward")

    tune_process()
    blocks = []
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(arguments, Path(scratch))
        for part in arguments.parts:
            for block in filter(None, getattr(benchmark, part)()):
                blocks.append(block.rstrip())
                print(blocks[-1], end="\n\n", flush=True)
    if outdated := benchmark.predictions.outdated:
        blocks.append(f"Shown as an earlier version predicted: {', '.join(sorted(outdated))}.")
        print(blocks[-1])
    if arguments.write:
        method = arguments.write.read_text().partition(RESULTS)[0]
        arguments.write.write_text(method + "\n".join([RESULTS, "\n\n".join(blocks), ""]))


if __name__ == "__main__":
    main()
