"""Commits records in groups, and knows whether it could commit one now."""

import asyncio
import time

from renalcast.api.batching import Batcher
from renalcast.api.logs import log
from renalcast.audit.database import Database, DatabaseUnavailable
from renalcast.audit.records import Record, commit_records, try_writing

_GROUP_RECORDS = 128
_GROUP_CHARACTERS = 4_000_000
# After a failure the probe outweighs an answer, lest it fit where an answer does not.
_PROBE_BYTES = 2
_PROBE_BYTES_AFTER_FAILURE = 256_000
_PROBE_LIFE_S = 0.25


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._commits = Batcher(self._commit, _share_of_group)
        self._failing = False
        self._probe: asyncio.Task[None] | None = None
        self._probed_at = 0.0

    async def add(self, record: Record) -> None:
        """Returns once the record is committed, or raises `DatabaseUnavailable`."""
        await self._commits.submit(record)

    async def is_writable(self) -> bool:
        """Callers share one probe, since anyone may ask."""
        is_stale = time.monotonic() - self._probed_at > _PROBE_LIFE_S
        if self._probe is None or (self._probe.done() and is_stale):
            self._probe = asyncio.create_task(self._try_writing())
        await asyncio.shield(self._probe)
        return not self._failing

    async def _commit(self, records: list[Record]) -> list[None]:
        try:
            await self._database.run(commit_records, records)
        except DatabaseUnavailable as error:
            self._note(error)
            raise
        self._note(None)
        return [None] * len(records)

    async def _try_writing(self) -> None:
        size = _PROBE_BYTES_AFTER_FAILURE if self._failing else _PROBE_BYTES
        try:
            await self._database.run(try_writing, size)
        except DatabaseUnavailable as error:
            self._note(error)
        else:
            self._note(None)
        self._probed_at = time.monotonic()

    def _note(self, error: DatabaseUnavailable | None) -> None:
        if error and not self._failing:
            log.error("database unavailable", cause=error.cause)
        elif self._failing and not error:
            log.info("database recovered")
        self._failing = error is not None


def _share_of_group(record: Record) -> float:
    characters = len(record.request or "") + len(record.response or "")
    return max(1 / _GROUP_RECORDS, characters / _GROUP_CHARACTERS)
