"""A bounded line of requests in front of a few workers."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from deixis.serving.runtime.status import Code, ServingError

Result = TypeVar("Result")


class WorkQueue:
    def __init__(self, workers: int, max_waiting: int) -> None:
        self._workers = ThreadPoolExecutor(workers, thread_name_prefix="predict")
        self._places = threading.BoundedSemaphore(workers + max_waiting)

    def run(self, work: Callable[[float | None], Result], timeout: float | None) -> Result:
        """Calls `work` in its turn, with what is left of `timeout` seconds, unless they ran out first."""
        if not self._places.acquire(blocking=False):
            raise ServingError(Code.UNAVAILABLE, "The server's queue is full. Try again shortly.")
        try:
            start = time.monotonic()
            future = self._workers.submit(
                lambda: work(None if timeout is None else timeout - (time.monotonic() - start))
            )
            if not wait([future], timeout).done and future.cancel():
                raise ServingError(Code.DEADLINE_EXCEEDED, "The deadline passed while the request was queued.")
            return future.result()
        finally:
            # An error's traceback holds this frame. With the future still in it, that is a cycle that
            # would keep a refused photo in memory until the next full collection.
            future = None  # type: ignore[assignment]
            self._places.release()
