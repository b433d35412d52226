"""The checkpoints in service, kept in step with their folder while the service runs."""

import asyncio
from functools import partial
from pathlib import Path
from typing import NamedTuple

from renalcast.api.logs import log
from renalcast.api.metrics import Metrics
from renalcast.api.settings import Settings
from renalcast.api.vetting import vet
from renalcast.audit.archive import keep_checkpoint
from renalcast.audit.database import Database, DatabaseUnavailable
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.choice import choose_checkpoint, full_name, oldest_first
from renalcast.checkpoints.store import find_checkpoints
from renalcast.errors import InvalidCheckpoint


class _File(NamedTuple):
    name: str
    inode: int
    size: int
    changed_ns: int


class Shelf:
    """A request holds on to the checkpoint it chose, so a swap drops none."""

    def __init__(self, settings: Settings, database: Database, metrics: Metrics) -> None:
        """At the start, any bad checkpoint is an error. Later ones are only passed over."""
        self._settings, self._database, self._metrics = settings, database, metrics
        self._vet = partial(vet, allow_failed_cases=settings.allow_failed_cases)
        self._files = self._scan()
        self._by_path = {path: self._vet(path) for path in self._files}
        self.checkpoints = _distinct(list(self._by_path.values()))
        with database.begin() as connection:
            for checkpoint in self.checkpoints:
                keep_checkpoint(connection, checkpoint)

    def choose(self, model: str | None) -> Checkpoint:
        return choose_checkpoint(self.checkpoints, model)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(self._settings.model_poll_s)
            try:
                await self._refresh()
            except (InvalidCheckpoint, OSError, DatabaseUnavailable):
                continue  # The folder is being replaced, or no copy can be kept yet.

    async def _refresh(self) -> None:
        files = await asyncio.to_thread(self._scan)
        if files == self._files:
            return
        by_path = {}
        for path in files:
            new = await self._admit(path) if files[path] != self._files.get(path) else None
            if checkpoint := new or self._by_path.get(path):
                by_path[path] = checkpoint
        # A name stays in service until a sound successor arrives, however its files are moved.
        names = {checkpoint.name for checkpoint in by_path.values()}
        orphans = [checkpoint for checkpoint in self.checkpoints if checkpoint.name not in names]
        self._files, self._by_path = files, by_path
        self.checkpoints = _distinct([*orphans, *by_path.values()])
        log.info("models in service", models=list(map(full_name, self.checkpoints)))

    async def _admit(self, path: Path) -> Checkpoint | None:
        try:
            checkpoint = await asyncio.to_thread(self._vet, path)
        except Exception as error:
            self._metrics.rejected_checkpoints.inc()
            log.error("checkpoint rejected", path=str(path), cause=str(error))
            return None
        await self._database.run(keep_checkpoint, checkpoint)
        return checkpoint

    def _scan(self) -> dict[Path, set[_File]]:
        paths = oldest_first(find_checkpoints(self._settings.models))
        return {path: _files_in(path) for path in paths}


def _files_in(folder: Path) -> set[_File]:
    stats = {file.name: file.stat() for file in folder.iterdir()}
    return {
        _File(name, stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in stats.items()
    }


def _distinct(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Of two copies, the later keeps its place."""
    return list({each.sha256: each for each in reversed(checkpoints)}.values())[::-1]
