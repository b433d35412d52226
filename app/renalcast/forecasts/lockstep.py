"""Running many jobs a step at a time, so that each step's code stays in the processor's cache."""

from collections.abc import Generator, Sequence
from typing import TypeVar

Result = TypeVar("Result")
# A job yields between its steps, and returns its result.
Steps = Generator[None, None, Result]


def in_lockstep(jobs: Sequence[Steps[Result]]) -> list[Result | Exception]:
    """Each job's result, or the error that ended it alone."""
    results: dict[int, Result | Exception] = {}
    while len(results) < len(jobs):
        for place, job in enumerate(jobs):
            if place in results:
                continue
            try:
                next(job)
            except StopIteration as finished:
                results[place] = finished.value
            except Exception as error:
                results[place] = error
    return [results[place] for place in range(len(jobs))]
