"""The checkpoints in service, kept in step with their folder while the service runs."""

import asyncio
from pathlib import Path

from renalcast.api.logs import log
from renalcast.api.metrics import Metrics
from renalcast.api.settings import Settings
from renalcast.api.vetting import Vetted, vet
from renalcast.audit.archive import keep_checkpoint
from renalcast.audit.database import Database, DatabaseUnavailable
from renalcast.checkpoints.choice import choose_checkpoint, full_name
from renalcast.checkpoints.store import Checkpoint, find_checkpoints
from renalcast.errors import InvalidCheckpoint

# The name, inode, size and time of each file in a checkpoint's folder.
Stamp = list[tuple[str, int, int, int]]


class Shelf:
    """A request holds on to the checkpoint it chose, so a swap drops none."""

    def __init__(self, settings: Settings, database: Database, metrics: Metrics) -> None:
        """At the start, any bad checkpoint is an error. Later ones are only passed over."""
        self._settings, self._database, self._metrics = settings, database, metrics
        self._stamps = self._scan()
        self._by_path: dict[Path, Checkpoint] = {}
        self._rejected: set[Path] = set()
        for path in self._stamps:
            vetted = self._vet(path, self._by_path)
            with database.begin() as connection:
                keep_checkpoint(connection, vetted.checkpoint, vetted.archive)
            self._by_path[path] = vetted.checkpoint
        self.checkpoints = _distinct(list(self._by_path.values()))

    def choose(self, model: str | None) -> Checkpoint:
        return choose_checkpoint(self.checkpoints, model)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(self._settings.model_poll_s)
            try:
                await self.refresh()
            except (InvalidCheckpoint, OSError, DatabaseUnavailable):
                continue  # The folder is being replaced, or no copy can be kept yet.

    async def refresh(self) -> None:
        stamps = await asyncio.to_thread(self._scan)
        if stamps == self._stamps:
            return
        by_path = {path: each for path, each in self._by_path.items() if path in stamps}
        rejected = set()
        for path, stamp in stamps.items():
            if stamp == self._stamps.get(path) and path not in self._rejected:
                continue
            try:
                vetted = await asyncio.to_thread(self._vet, path, by_path)
            except Exception as error:
                rejected.add(path)
                self._metrics.rejected_checkpoints.inc()
                log.error("checkpoint rejected", path=str(path), cause=str(error))
                continue
            await self._database.run(keep_checkpoint, vetted.checkpoint, vetted.archive)
            by_path[path] = vetted.checkpoint
        self._stamps, self._by_path, self._rejected = stamps, by_path, rejected
        # A name stays in service until a sound successor arrives, however its files are moved.
        names = {checkpoint.name for checkpoint in by_path.values()}
        orphans = [checkpoint for checkpoint in self.checkpoints if checkpoint.name not in names]
        self.checkpoints = _distinct([*by_path.values(), *orphans])
        log.info("models in service", models=list(map(full_name, self.checkpoints)))

    def _scan(self) -> dict[Path, Stamp]:
        return {path: _stamp(path) for path in find_checkpoints(self._settings.models)}

    def _vet(self, path: Path, others: dict[Path, Checkpoint]) -> Vetted:
        vetted = vet(path, allow_failed_cases=self._settings.allow_failed_cases)
        name, sha256 = full_name(vetted.checkpoint), vetted.checkpoint.sha256
        for other_path, other in others.items():
            if other_path != path and full_name(other) == name and other.sha256 != sha256:
                raise InvalidCheckpoint(f"{path} and {other_path} differ, yet both are {name}.")
        return vetted


def _stamp(folder: Path) -> Stamp:
    stats = {file.name: file.stat() for file in folder.iterdir()}
    return sorted((name, s.st_ino, s.st_size, s.st_ctime_ns) for name, s in stats.items())


def _distinct(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    return list({checkpoint.sha256: checkpoint for checkpoint in checkpoints}.values())
