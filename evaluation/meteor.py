"""The reference METEOR, a Java program that takes seconds to start, kept for the life of this process."""

import atexit
import contextlib
import functools
import shutil
import threading
from collections.abc import Mapping
from typing import Any

from pycocoevalcap.meteor.meteor import Meteor


class MeteorUnavailableError(Exception):
    """The message says why, as a note for the report."""


class _Scorer(Meteor):
    def __del__(self) -> None:
        """Left to `stop`: the inherited clean-up waits forever for a lock that any failure leaves held."""

    def stop(self) -> None:
        # Closing a dead process's input can raise, if a line is still waiting to be sent.
        with contextlib.suppress(OSError), self.meteor_p:
            self.meteor_p.kill()


_lock = threading.Lock()


@functools.cache
def _scorer() -> _Scorer:
    scorer = _Scorer()
    atexit.register(scorer.stop)
    return scorer


def meteor_score(references: Mapping[Any, list[str]], candidates: Mapping[Any, list[str]]) -> float:
    """METEOR 1.5 over all keys, from tokenised sentences: one candidate for each key."""
    if shutil.which("java") is None:
        raise MeteorUnavailableError("METEOR is left out, because it needs Java and `java` is not on PATH.")
    with _lock:
        try:
            scorer = _scorer()
            if scorer.lock.locked():
                raise BrokenPipeError  # An earlier exchange broke off, so its answers can't be trusted.
            return float(scorer.compute_score(references, candidates)[0])
        except (OSError, ValueError) as error:
            raise MeteorUnavailableError(
                "METEOR is left out, as its Java process failed. Check `java`, and that 2 GB are free."
            ) from error
