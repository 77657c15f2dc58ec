"""Hearing a request to stop."""

import signal
import time
from collections.abc import Iterator

from deixis.serving.server.settings import POLL_SECONDS


class StopSignal:
    """Notes SIGTERM and Ctrl-C, in place of their usual effect. A second signal has its usual effect."""

    def __init__(self) -> None:
        self._heard = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._listen)

    def polls(self) -> Iterator[None]:
        """Yields once in each polling interval, until a signal comes."""
        while True:
            for _ in range(20):
                if self._heard:
                    return
                time.sleep(POLL_SECONDS / 20)
            yield

    def _listen(self, number: int, frame: object) -> None:
        self._heard = True
        signal.signal(number, signal.SIG_DFL)
