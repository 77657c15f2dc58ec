"""What other callers get while some ask too much, and how soon the server does as it is told meanwhile."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.serving.calls import (
    Arrays,
    Line,
    abandoned,
    locate_request,
    seconds,
    serving,
    stacked,
)
from deixis.serving.runtime.client import Client
from deixis.serving.runtime.versions import publish
from tests.serving.harness import Server, eventually

DRAIN_SECONDS = 3
_seeds = itertools.count()


class Wait(NamedTuple):
    """Other programs stretch the time on the clock, but hardly the server's own."""

    seconds: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of its CPU)"


def small() -> Arrays:
    """Always of a new photo, since a model remembers the last few."""
    return locate_request(next(_seeds))


def heavy() -> Arrays:
    return small() | {"boxes": np.float32([[[x, 0, 99, 99] for x in range(32)]]), "num_boxes": np.int32([32])}


def _waiting(server: Server, work: Callable[..., object], *arguments: object) -> Wait:
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    return Wait(seconds(work, *arguments), sum(process.cpu_times()[:2]) - before)


def lines(model: Path) -> Iterator[Line]:
    with serving(model, "--drain-seconds", DRAIN_SECONDS) as (server, client, base):
        yield _callers_who_leave(server, client)
        yield _push_under_load(server, client, model, base)
        yield from _one_huge_request(server, client)


def _callers_who_leave(server: Server, client: Client) -> Line:
    alone = _waiting(server, client.predict, "locate", heavy())
    with ExitStack() as callers:
        for number in range(16):
            callers.enter_context(abandoned(server, heavy(), over_rest=bool(number % 2)))
        time.sleep(alone.seconds / 4)
    wait = _waiting(server, client.predict, "locate", small())
    measured = f"the next waits {wait}; one of theirs takes {alone}"
    return Line("16 callers with 32 boxes each hang up or cancel", measured, "under 3 s", wait.seconds < 3)


def _push_under_load(server: Server, client: Client, model: Path, base: Path) -> Line:
    def push() -> Wait:
        version = publish(model, base)
        eventually(lambda: version in client.versions())  # The server looks only once a second.
        took = _waiting(server, eventually, lambda: client.versions()[version] == "AVAILABLE", 3_600)
        assert client.prediction("locate", small()).version == version
        eventually(lambda: client.versions()[version - 1] == "END")
        return took

    idle = push()
    with _kept_busy(client, callers=8):
        busy = push()
    measured = f"answering in {busy}, and in {idle} when idle"
    return Line("A push while 8 callers keep it busy", measured, "within 3 times", busy.seconds < 3 * idle.seconds)


@contextmanager
def _kept_busy(client: Client, callers: int) -> Iterator[None]:
    done = threading.Event()

    def keep_asking() -> None:
        while not done.is_set():
            client.predict("locate", small())

    with ThreadPoolExecutor(callers) as pool:
        asking = [pool.submit(keep_asking) for _ in range(callers)]
        try:
            yield
        finally:
            done.set()
    for each in asking:
        each.result()


def _one_huge_request(server: Server, client: Client) -> Iterator[Line]:
    """There are two, so that both workers are taken. This ends the server."""
    with ExitStack() as callers:
        rows = stacked([small() for _ in range(100)] * 20)
        calls = [callers.enter_context(abandoned(server, rows, over_rest=False)) for _ in range(2)]
        time.sleep(2)
        wait = max(_waiting(server, client.predict, "locate", small()) for _ in range(5))
        assert not any(call.done() for call in calls), "The model is too quick for this to show anything."
        yield Line("Two requests of 2,000 rows", f"others wait at most {wait}", "under 3 s", wait.seconds < 3)
        server.process.terminate()
        took = seconds(server.process.wait)
    tried = f"SIGTERM meanwhile, with `--drain-seconds {DRAIN_SECONDS}`"
    yield Line(tried, f"gone after {took:.1f} s", "within a second more", took < DRAIN_SECONDS + 1)
