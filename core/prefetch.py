"""Overlapping a network's passes with the work around them, which leaves cores, or a GPU, idle."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_prefetching(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but one other thread works on the next item while the caller uses this one."""
    with ThreadPoolExecutor(1) as pool:
        pending: Future[Result] | None = None
        for item in items:
            pending, done = pool.submit(work, item), pending
            if done:
                yield done.result()
        if pending:
            yield pending.result()
