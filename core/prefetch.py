"""Overlapping a network's passes with the work around them, which leaves cores, or a GPU, idle."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_AHEAD = 2
"""With one, the cores would wait whenever it decodes photos or writes to the cache."""


def map_prefetching(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but other threads work on the next items while the caller uses this one."""
    with ThreadPoolExecutor(_AHEAD) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
