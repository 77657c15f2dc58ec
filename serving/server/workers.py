"""The threads that run requests, first come first served. A long job can step to the back of the line."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

Result = TypeVar("Result")


class Job(Future[Result]):
    """`cancel` can't stop one that has begun, so that one should look at `is_abandoned` now and then."""

    def __init__(self, work: Callable[["Job[Result]"], Result]) -> None:
        super().__init__()
        self._work = held = [work]
        self.is_abandoned = False
        self.add_done_callback(lambda _: held.clear())  # It holds the request's photos.

    def cancel(self) -> bool:
        self.is_abandoned = True
        return super().cancel()

    def run(self) -> None:
        """Does the work, unless it was cancelled."""
        if self.set_running_or_notify_cancel():
            try:
                self.set_result(self._work[0](self))
            except BaseException as error:
                self.set_exception(error)


class Workers:
    """A job that gives way keeps its thread, and a new one takes its place until then.

    A thread for every waiting request would be simpler, but each keeps the memory that it has used.
    """

    def __init__(self, count: int) -> None:
        self._count = self._allowed = count
        self._running = 0
        self._line: deque[Job[Any] | threading.Event] = deque()
        self._changed = threading.Condition()
        for _ in range(count):
            self._add_thread()

    def submit(self, work: Callable[[Job[Result]], Result]) -> Job[Result]:
        """Puts `work` at the end of the line. It is given its own job."""
        job = Job(work)
        job.add_done_callback(self._forget)
        with self._changed:
            self._line.append(job)
            self._changed.notify()
        return job

    def give_way(self) -> None:
        """For a running job to call. It returns when all that are waiting now have had a turn."""
        resumed = threading.Event()
        with self._changed:
            if not self._line and self._running <= self._allowed:
                return
            self._line.append(resumed)
            self._running -= 1
        self._add_thread()
        resumed.wait()

    @contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        """Leaves more of the cores to other work meanwhile."""
        self._allow(1)
        try:
            yield
        finally:
            self._allow(self._count)

    def _allow(self, count: int) -> None:
        with self._changed:
            self._allowed = count
            self._changed.notify_all()

    def _forget(self, job: Any) -> None:
        with self._changed, suppress(ValueError):
            self._line.remove(job)

    def _add_thread(self) -> None:
        def work() -> None:
            while self._take_next():
                pass

        threading.Thread(target=work, name="predict", daemon=True).start()

    def _take_next(self) -> bool:
        """Whether this thread is still needed, which it isn't once it has handed its place back."""
        with self._changed:
            self._changed.wait_for(lambda: self._line and self._running < self._allowed)
            first = self._line.popleft()
            self._running += 1
            self._changed.notify()
        if isinstance(first, threading.Event):
            first.set()
            return False
        first.run()
        with self._changed:
            self._running -= 1
        return True
