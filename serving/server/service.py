"""What the gRPC and REST interfaces share: a bounded queue in front of a few workers, and the metrics."""

import asyncio
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from aiohttp.web import HTTPClientError

from deixis.serving.runtime import protos
from deixis.serving.runtime.session import Session
from deixis.serving.runtime.status import Code, ServingError, invalid
from deixis.serving.runtime.tensors import Signature
from deixis.serving.server.repository import Repository
from deixis.serving.server.settings import MAX_ROWS
from deixis.serving.server.workers import Job, Workers

Result = TypeVar("Result")

_COUNT = ":tensorflow:serving:request_count"
_LATENCY = ":tensorflow:serving:request_latency"
_BOUNDS = (*(10 * 1.8**power for power in range(33)), math.inf)  # Microseconds.
_SLICE_SECONDS = 0.5
"""How long a request of many rows keeps its worker while others wait."""


@dataclass(frozen=True)
class Turn:
    """What a request is given when a worker takes it up. The deadline is by `time.monotonic`."""

    version: int
    session: Session
    deadline: float | None
    max_rows: int
    job: Job[Any]
    workers: Workers

    def predict(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Every output of `signature`, in the time that is left. Other requests get their turn between two rows."""
        sizes = {len(array) if array.ndim else 0 for array in inputs.values()}
        rows = max(sizes, default=0)
        if rows < 2 or len(sizes) > 1 or not self.session.has_independent_rows:
            return self._predict(signature, inputs)
        if rows > self.max_rows:
            raise invalid(
                f"The request has {rows:,} rows, and the limit is {self.max_rows:,}. "
                "Send fewer at once, or raise the server's --max-rows."
            )
        answers, since = [], time.monotonic()
        for row in range(rows):
            if row and time.monotonic() - since >= _SLICE_SECONDS:
                self.workers.give_way()
                since = time.monotonic()
            answers.append(self._predict(signature, {name: array[row : row + 1] for name, array in inputs.items()}))
        return {name: np.concatenate([answer[name] for answer in answers]) for name in answers[0]}

    def signatures(self) -> Mapping[str, Signature]:
        return self.session.signatures()

    def close(self) -> None:
        """The session is the repository's to close."""

    def _predict(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        if (left := self.deadline and self.deadline - time.monotonic()) is not None and left <= 0:
            raise ServingError(Code.DEADLINE_EXCEEDED, "The deadline passed before the request was done.")
        if self.job.is_abandoned:
            raise CancelledError
        return self.session.predict(signature, inputs, left)


def expired() -> ServingError:
    """The refusal of a request whose turn came too late."""
    return ServingError(Code.DEADLINE_EXCEEDED, "The deadline passed while the request was queued.")


class Service:
    """Each method takes a ModelSpec message, and raises `ServingError` to refuse."""

    def __init__(self, repository: Repository, workers: int, max_waiting: int, max_rows: int = MAX_ROWS) -> None:
        self._repository, self._max_rows = repository, max_rows
        self.workers = Workers(workers)
        self._places = threading.BoundedSemaphore(workers + max_waiting)
        self.unfinished: set[Future[Any]] = set()
        self.metrics = Metrics()
        self._answered: set[str] = set()

    @contextmanager
    def admitted(self, spec: Any, entrypoint: str) -> Iterator[None]:
        """Holds a place in the queue for one Predict request, and counts it. `entrypoint` is GRPC or REST."""
        start, code = time.perf_counter(), Code.INTERNAL
        has_place = self._places.acquire(blocking=False)
        try:
            if not has_place:
                raise ServingError(Code.UNAVAILABLE, "The server's queue is full. Try again shortly.")
            yield
            code = Code.OK
            self._answered.add(spec.name)  # It may be an upstream server's model.
        except ServingError as error:
            code = error.code
            raise
        except asyncio.CancelledError:
            code = Code.CANCELLED
            raise
        except HTTPClientError:  # A body that was too large, malformed or cut off.
            code = Code.INVALID_ARGUMENT
            raise
        finally:
            if has_place:
                self._places.release()
            # Mistyped names share one series, or they could grow the page without limit.
            model = spec.name if spec.name in self._repository or spec.name in self._answered else ""
            self.metrics.record(model, entrypoint, code, time.perf_counter() - start)

    @contextmanager
    def queued(self, spec: Any, work: Callable[[Turn], Result], timeout: float | None) -> Iterator[Future[Result]]:
        """The future result of an admitted request's `work`. When the block ends, it is dropped before its next row.

        The version stays loaded meanwhile. `timeout` is in seconds from now.
        """
        with self._repository.lease(spec) as (version, session):
            deadline = None if timeout is None else time.monotonic() + timeout
            with self.in_line(
                lambda job: work(Turn(version, session, deadline, self._max_rows, job, self.workers))
            ) as future:
                yield future

    @contextmanager
    def in_line(self, work: Callable[[Job[Result]], Result]) -> Iterator[Future[Result]]:
        """`queued`, for work that chooses its models by itself."""
        future = self.workers.submit(work)
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)
        try:
            yield future
        finally:
            future.cancel()

    @contextmanager
    def turn(self, spec: Any, deadline: float, job: Job[Any]) -> Iterator[Turn]:
        """A running job's use of a model, whose version stays loaded meanwhile."""
        with self._repository.lease(spec) as (version, session):
            yield Turn(version, session, deadline, self._max_rows, job, self.workers)

    def metadata(self, spec: Any) -> tuple[Any, Any]:
        """The ModelSpec that answered, and its SignatureDefMap."""
        with self._repository.lease(spec) as (version, session):
            return protos.ModelSpec(name=spec.name, version={"value": version}), session.definitions

    def hold(self, spec: Any) -> None:
        """See `Repository.hold`."""
        self._repository.hold(spec)

    def digest(self, spec: Any) -> str:
        """Of the files of the version that `metadata` named."""
        return self._repository.digest(spec.name, spec.version.value)

    def status(self, spec: Any) -> Any:
        """A GetModelStatusResponse. As in TF Serving, a label is ignored."""
        response = protos.GetModelStatusResponse()
        for version, (state, code, message) in sorted(self._repository.states(spec.name).items(), reverse=True):
            if not spec.HasField("version") or spec.version.value == version:
                status = {"error_code": code.name, "error_message": message}
                response.model_version_status.add(version=version, state=state, status=status)
        if not response.model_version_status:
            which = f"version {spec.version.value}" if spec.HasField("version") else "any version"
            raise ServingError(Code.NOT_FOUND, f"Could not find {which} of the model {spec.name!r}.")
        return response


class Metrics:
    """Under TF Serving's names. Prometheus's own client would rename the counter to end in `_total`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._latencies: Counter[str] = Counter()

    def record(self, model: str, entrypoint: str, code: Code, seconds: float) -> None:
        """Counts one Predict request, and its latency if it succeeded."""
        name = model.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
        labels = f'model_name="{name}",API="Predict",entrypoint="{entrypoint}"'
        microseconds = round(seconds * 1e6)
        with self._lock:
            self._counts[f'{_COUNT}{{model_name="{name}",status="{code.name}"}}'] += 1
            if code == Code.OK:
                for bound in _BOUNDS:
                    limit = "+Inf" if bound == math.inf else f"{bound:g}"
                    self._latencies[f'{_LATENCY}_bucket{{{labels},le="{limit}"}}'] += microseconds <= bound
                self._latencies[f"{_LATENCY}_sum{{{labels}}}"] += microseconds
                self._latencies[f"{_LATENCY}_count{{{labels}}}"] += 1

    def page(self) -> str:
        """Everything counted so far, in Prometheus's text format."""
        with self._lock:
            lines = [
                f"# TYPE {_COUNT} counter",
                *(f"{series} {value}" for series, value in self._counts.items()),
                f"# TYPE {_LATENCY} histogram",
                *(f"{series} {value}" for series, value in self._latencies.items()),
            ]
        return "\n".join(lines) + "\n"
