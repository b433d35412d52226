"""Work that is cheaper together: whatever arrives while one group runs becomes the next group."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """A lone item never waits for company.

    `work` returns a result or an exception for each item. If it raises, all who are waiting
    get that error, so that nobody queues behind a fault only to meet it later.
    """

    def __init__(
        self,
        work: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        share: Callable[[Item], float],
    ) -> None:
        """`share` says how much of a group an item fills, which bounds a group's memory."""
        self._work = work
        self._share = share
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            group, filled = [], 0.0
            while self._waiting and filled < 1:
                group.append(self._waiting.popleft())
                filled += self._share(group[-1][0])
            try:
                results = await self._work([item for item, _ in group])
            except Exception as error:
                group.extend(self._waiting)
                self._waiting.clear()
                results = [error] * len(group)
            for (_, future), result in zip(group, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
