"""Overlapping a network's passes with the work around them, which leaves cores, or a GPU, idle."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_prefetching(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but one other thread works on the next item while the caller uses this one."""
    started: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(1)
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 1:
                yield started.popleft().result()
        if started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
