"""Scores earlier forecasts in the background, as later requests reach the record."""

import asyncio
import time

from renalcast.api.logs import log
from renalcast.audit.archive import kept_checkpoint
from renalcast.audit.database import Database, DatabaseUnavailable
from renalcast.audit.monitoring import scoring, store
from renalcast.audit.monitoring.store import Answered, Score
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.errors import RenalcastError

UNREADABLE = "a forecast could not be made again"
_RECORDS_A_TURN = 500
_SECONDS_A_TURN = 1.0
# Scoring rests this many times as long as it has worked, so that callers come first.
_REST = 9.0
_MAX_FORECASTS_A_RECORD = 64
_CHECKPOINTS_HELD = 4


class Monitor:
    def __init__(self, database: Database, poll_s: float) -> None:
        self._database, self._poll_s = database, poll_s
        self._checkpoints: dict[str, Checkpoint] = {}
        self._settled_to = 0
        self._scoring = asyncio.Lock()

    async def watch(self) -> None:
        busy_s, is_done = 0.0, True
        while True:
            await asyncio.sleep(max(_REST * busy_s, self._poll_s if is_done else 0.1))
            started = time.monotonic()
            is_done = True
            try:
                is_done = await self._take_turn()
            except DatabaseUnavailable:
                pass  # The recorder reports an outage. What waits is still there afterwards.
            except Exception as error:
                log.error("live calibration failed", exc_info=error)
            busy_s = min(time.monotonic() - started, _SECONDS_A_TURN)

    async def catch_up(self, within_s: float) -> bool:
        """Whether every request on record has been examined."""
        deadline = time.monotonic() + within_s
        while not await self._take_turn():
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.02)
        return True

    async def _take_turn(self) -> bool:
        """Examine some of the records that wait. True if there were none."""
        run = self._database.run
        async with self._scoring:
            waiting = await run(store.waiting, self._settled_to, _RECORDS_A_TURN)
            self._settled_to = waiting.settled_to
            if not waiting.answers or not await run(store.take_turn):
                return not waiting.answers
            deadline, passed_over = time.monotonic() + _SECONDS_A_TURN, []
            for answered, has_earlier in waiting.answers:
                if time.monotonic() > deadline:
                    break
                if has_earlier:
                    await run(store.add_scores, answered, *await self._examine(answered))
                else:
                    passed_over.append(answered.number)
            # A turn that is cut short before this runs out by itself.
            await run(store.end_turn, passed_over)
            return False

    async def _examine(self, answered: Answered) -> tuple[list[Score], str | None]:
        try:
            return await self._scores_by(answered)
        except DatabaseUnavailable:
            raise
        except Exception as error:
            # One record that trips a bug must not stop all scoring after it.
            if not isinstance(error, RenalcastError):
                log.error("a record could not be scored", record=answered.number, exc_info=error)
            return [], UNREADABLE

    async def _scores_by(self, answered: Answered) -> tuple[list[Score], str | None]:
        """Each new result scores the latest forecast before it whose past is not contradicted."""
        forecasts = await self._database.run(store.earlier_forecasts, answered)
        if not forecasts or not (later := await self._read(answered)):
            return [], None
        counted = await self._database.run(store.results_scored, answered)
        results = scoring.new_results(later, forecasts[-1].as_of, counted)
        scores: list[Score] = []
        left_out, tries = None, 0
        for forecast in forecasts:
            due = [result for result in results if result.is_foreseen_by(forecast)]
            if not due or not (earlier := await self._read(forecast)):
                continue
            if reason := scoring.reason_not_to_score(earlier, later):
                # An old disagreement is met again by every later request, and counts once.
                left_out = left_out or (reason if forecast is forecasts[0] else None)
            else:
                scores += await asyncio.to_thread(scoring.score, earlier, later, due)
                results = [result for result in results if not result.is_foreseen_by(forecast)]
            if not results or (tries := tries + 1) == _MAX_FORECASTS_A_RECORD:
                break
        return scores, left_out

    async def _read(self, answered: Answered) -> scoring.Sent | None:
        sha256, held = answered.model_sha256, self._checkpoints
        if sha256 not in held:
            if len(held) == _CHECKPOINTS_HELD:
                del held[next(iter(held))]
            held[sha256] = await self._database.run(kept_checkpoint, sha256)
        if (text := await self._database.run(store.request_text, answered)) is None:
            return None
        return await asyncio.to_thread(scoring.Sent.read, answered, text, held[sha256])
