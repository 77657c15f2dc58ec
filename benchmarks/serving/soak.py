"""Thousands of mixed requests across pushes and a rollback. None may be lost or wrong, and memory must stay flat."""

import itertools
import math
import random
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.serving.calls import (
    PREDICT,
    Arrays,
    Line,
    abandoned,
    locate_request,
    megabytes,
    rest_body,
    serving,
    stacked,
)
from deixis.core.progress import progress
from deixis.serving.runtime.client import Client
from deixis.serving.runtime.predictor import open_model
from deixis.serving.runtime.status import Code, ServingError
from deixis.serving.runtime.versions import publish, roll_back
from tests.serving.harness import Server

CALLERS, PUSHES, SCENES = 8, 10, 40
BAD_SHARE = ABANDONED_SHARE = 0.1
REST_SHARE = 0.3
MOST_GROWTH = 0.05
SPOILERS: list[Callable[[Arrays], Arrays]] = [
    lambda good: good | {"image_bytes": np.array([b"not a photo" for _ in good["image_bytes"]], object)},
    lambda good: good | {"image_bytes": np.array([photo[:300] for photo in good["image_bytes"]], object)},
    lambda good: good | {"num_boxes": good["num_boxes"] + 5},
    lambda good: {name: array for name, array in good.items() if name != "boxes"},
]


class Case(NamedTuple):
    signature: str
    inputs: Arrays
    expected: Arrays


def lines(model: Path, total: int) -> Iterator[Line]:
    cases = _cases(model)
    with serving(model) as (server, client, base), progress("soak", total=total) as bar:
        callers, process, after = _Callers(server, client, cases), psutil.Process(server.process.pid), []
        changes = [lambda: 1, *[lambda: publish(model, base)] * PUSHES, lambda: roll_back(base)]
        for done, change in enumerate(changes, 1):
            version = change()
            callers.ask_until(math.ceil(total * done / len(changes)), version)
            after.append((megabytes(server), process.num_threads(), process.num_fds()))
            bar.update(min(callers.outcomes.total(), total) - bar.n)
        log = server.log()

    count = callers.outcomes
    good, bad = (sum(n for (kind, _), n in count.items() if kind == wanted) for wanted in ("good", "bad"))
    faults = "".join(f"; {n} {kind} got {got}" for (kind, got), n in count.items() if got != "as it should")
    right, refused = count["good", "as it should"], count["bad", "as it should"]
    yield Line(
        f"{count.total():,} requests across {PUSHES} pushes and a rollback, {count.total() - good - bad:,} abandoned",
        f"{right:,} of {good:,} good ones got the in-process answer, "
        f"and {refused:,} of {bad:,} bad ones a refusal{faults}",
        "all, and no traceback",
        not faults and "Traceback" not in log,
    )
    memory, threads, files = zip(*after, strict=True)
    # The first push is left out: it is the first time that two versions are held.
    growth = statistics.mean(memory[-3:]) / statistics.mean(memory[1:4]) - 1
    yield Line(
        "The server's memory before the first push and after each change",
        f"{', '.join(f'{each:.0f}' for each in memory)} MB ({growth:+.1%}); "
        f"threads {threads[1]} → {threads[-1]}, open files {files[1]} → {files[-1]}",
        f"the last three under {MOST_GROWTH:.0%} above the first three pushes'",
        growth < MOST_GROWTH,
    )


def _cases(model: Path) -> list[Case]:
    """Mostly `locate`, with some `describe`, and some of two rows."""
    rows = [locate_request(seed) for seed in range(SCENES)]
    asked = [("locate", row) for row in rows] + [("locate", stacked(rows[at : at + 2])) for at in (0, 2)]
    for row in rows[:3]:
        asked.append(("describe", {k: v for k, v in row.items() if k != "texts"} | {"num_targets": np.int32([1])}))
    with closing(open_model(model, "locate")) as local:
        return [Case(name, inputs, local.predict(name, inputs)) for name, inputs in asked if name in local.signatures()]


class _Callers:
    """Each sends its next request as soon as the last is answered, and none retries."""

    def __init__(self, server: Server, client: Client, cases: list[Case]) -> None:
        self._server, self._client, self._cases = server, client, cases
        self._numbers, self._lock = itertools.count(), threading.Lock()
        self.outcomes = Counter[tuple[str, str]]()

    def ask_until(self, count: int, version: int) -> None:
        """Until there have been `count` requests, and the server has only `version` left."""
        done, deadline = threading.Event(), time.monotonic() + 3_600
        with ThreadPoolExecutor(CALLERS) as pool:
            asking = [pool.submit(self._keep_asking, done) for _ in range(CALLERS)]
            try:
                while not any(each.done() for each in asking) and not (self._total() >= count and self._has(version)):
                    assert time.monotonic() < deadline, f"The server never moved to version {version}."
                    time.sleep(0.2)
            finally:
                done.set()
        for each in asking:
            each.result()

    def _total(self) -> int:
        with self._lock:
            return self.outcomes.total()

    def _has(self, version: int) -> bool:
        return {key: state for key, state in self._client.versions().items() if state != "END"} == {
            version: "AVAILABLE"
        }

    def _keep_asking(self, done: threading.Event) -> None:
        while not done.is_set():
            outcome = self._ask(random.Random(next(self._numbers)))
            with self._lock:
                self.outcomes[outcome] += 1

    def _ask(self, chance: random.Random) -> tuple[str, str]:
        over_rest, fate = chance.random() < REST_SHARE, chance.random()
        if fate < ABANDONED_SHARE:
            with abandoned(self._server, chance.choice(self._cases[:SCENES]).inputs, over_rest):
                time.sleep(chance.expovariate(20))  # So that some are arriving, some waiting and some running.
            return "abandoned", "as it should"
        signature, inputs, expected = chance.choice(self._cases)
        if fate < ABANDONED_SHARE + BAD_SHARE:
            answer = self._answer(signature, chance.choice(SPOILERS)(inputs), over_rest)
            is_refused = answer in ("400", Code.INVALID_ARGUMENT.name)
            return "bad", "as it should" if is_refused else answer if isinstance(answer, str) else "an answer"
        if isinstance(answer := self._answer(signature, inputs, over_rest), str):
            return "good", answer
        is_right = answer.keys() == expected.keys() and all(_agree(answer[name], expected[name]) for name in expected)
        return "good", "as it should" if is_right else "a wrong answer"

    def _answer(self, signature: str, inputs: Arrays, over_rest: bool) -> Arrays | str:
        """The outputs, or else the status."""
        if over_rest:
            status, content = self._server.rest(PREDICT, rest_body(signature, inputs))
            return {k: np.array(v) for k, v in content["outputs"].items()} if status == 200 else str(status)
        try:
            return self._client.predict(signature, inputs)
        except ServingError as error:
            return error.code.name


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    if found.shape != expected.shape:
        return False
    if expected.dtype == object:
        return np.array_equal(found.astype(str), expected.astype(str))
    return np.allclose(found, expected, atol=1e-4)
