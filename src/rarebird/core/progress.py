"""Progress bars, on standard error."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

log = logging.getLogger("rarebird")


_FEW = 20
_LINE_SECONDS = 60.0

watcher: ContextVar[Callable[[str, float], None] | None] = ContextVar("watcher", default=None)
"""If set, it gets each task's name and the share done, in place of a bar. It may raise, to stop."""


def is_first_process() -> bool:
    """Of those that train together, only one speaks."""
    return "WORLD_SIZE" not in os.environ or os.environ.get("RANK", "0") == "0"


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar, and yield the function that advances it. Without a terminal, log lines."""
    if watch := watcher.get():
        yield _counting(partial(watch, description), total)
        return
    from rich.console import Console  # not before it is needed, to spare --help

    console = Console(stderr=True)
    if not ((console.is_terminal or console.is_jupyter) and is_first_process()):
        yield _counting(_logging(description), total)
        return
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total))


def _counting(report: Callable[[float], None], total: float) -> Callable[[float], None]:
    """Reports the share that is done, now and at each advance."""
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        done += amount
        report(done / max(total, 1))

    advance(0)
    return advance


def _logging(description: str) -> Callable[[float], None]:
    """A line now and one a minute, so that the log of a long job shows how far it is."""
    log.info("%s...", description)
    last = time.monotonic()

    def report(share: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _LINE_SECONDS:
            log.info("%s: %d%%", description, 100 * share)
            last = time.monotonic()

    return report


def each_of[Item](description: str, items: Sequence[Item]) -> Iterator[Item]:
    """The items, under a bar unless they are few."""
    if len(items) <= _FEW:
        yield from items
        return
    with progress(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)
