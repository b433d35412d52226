"""Progress bars for commands that work in stages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TaskID


@contextmanager
def stage_bars(console: Console) -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function to call with a stage's name, its steps done and its steps in all."""
    stages: dict[str, TaskID] = {}
    with Progress(console=console) as bars:

        def show(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage)
            bars.update(stages[stage], completed=done, total=total)

        yield show
        # A fit may converge before its last step.
        for stage in bars.tasks:
            bars.update(stage.id, completed=stage.total)
