"""Predictions kept on disk, so that a method is fitted again only when something has changed."""

import ast
import hashlib
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import polars as pl

import renalcast
from benchmarks.peers.task import KEYS, Task


@dataclass(frozen=True)
class Method:
    name: str
    # Whatever else than the task its predictions depend on.
    version: str
    predict: Callable[[Task], pl.DataFrame]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def code_digest(paths: Iterable[Path]) -> str:
    """Layout and comments do not count."""
    return digest([ast.dump(ast.parse(path.read_text())) for path in sorted(paths)])


@cache
def product_code() -> str:
    package = Path(renalcast.__file__).parent
    folders = ("cgp", "policy", "clinical", "checkpoints", "forecasts", "training")
    return code_digest(path for folder in folders for path in (package / folder).rglob("*.py"))


def peer_code(*modules: str) -> str:
    return code_digest(Path(__file__).with_name(f"{name}.py") for name in ("task", *modules))


class Predictions:
    """Runs the `chosen` methods where it must. For the others it shows what it has, if anything."""

    def __init__(self, folder: Path, chosen: set[str] | None) -> None:
        self.folder, self.chosen = folder, chosen
        # Methods shown as an earlier version of them predicted.
        self.outdated: set[str] = set()

    def of(self, method: Method, task: Task) -> pl.DataFrame | None:
        data = digest(
            [cohort.fingerprint for cohort in task.cohorts.values()],
            task.tests.select(*KEYS, "observed").write_csv(float_precision=4),
        )
        stem = f"{task.name} {method.name} {data}".replace(" ", "_")
        path = self.folder / f"{stem}_{method.version}.parquet"
        if path.exists():
            return pl.read_parquet(path)
        if self.chosen is None or method.name in self.chosen:
            started = time.process_time()
            found = method.predict(task)
            found.write_parquet(path)
            spent = time.process_time() - started
            print(f"{task.name}: {method.name} took {spent:.0f} s of CPU", file=sys.stderr)
            return found
        earlier = sorted(self.folder.glob(f"{stem}_*"), key=lambda each: each.stat().st_mtime)
        if not earlier:
            return None
        self.outdated.add(method.name)
        return pl.read_parquet(earlier[-1])
