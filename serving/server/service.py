"""What the gRPC and REST interfaces have in common."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from deixis.serving.runtime import protos
from deixis.serving.runtime.session import DEFAULT_SIGNATURE
from deixis.serving.runtime.status import Code, ServingError
from deixis.serving.runtime.tensors import Signature
from deixis.serving.server.metrics import Metrics
from deixis.serving.server.repository import Repository
from deixis.serving.server.work_queue import WorkQueue


class Service:
    """Each method takes a ModelSpec message, and raises `ServingError` to refuse."""

    def __init__(self, repository: Repository, queue: WorkQueue) -> None:
        self._repository = repository
        self._queue = queue
        self.metrics = Metrics()

    def predict(
        self, spec: Any, read_inputs: Callable[[Signature], Mapping[str, np.ndarray]], timeout: float | None
    ) -> tuple[Any, dict[str, np.ndarray]]:
        """The ModelSpec that answered, and its outputs. JSON has no types, so `read_inputs` is told them."""
        name = spec.signature_name or DEFAULT_SIGNATURE
        with self._repository.lease(spec) as (version, session):
            inputs = read_inputs(session.signature(name))
            outputs = self._queue.run(lambda seconds: session.predict(name, inputs, seconds), timeout)
        return protos.ModelSpec(name=spec.name, version={"value": version}, signature_name=name), outputs

    def metadata(self, spec: Any) -> tuple[Any, Any]:
        """The ModelSpec that answered, and its SignatureDefMap."""
        with self._repository.lease(spec) as (version, session):
            return protos.ModelSpec(name=spec.name, version={"value": version}), session.definitions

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

    @contextmanager
    def counted(self, spec: Any, entrypoint: str) -> Iterator[None]:
        """Records a Predict request in the metrics."""
        start, code = time.perf_counter(), Code.INTERNAL
        try:
            yield
            code = Code.OK
        except ServingError as error:
            code = error.code
            raise
        finally:
            # Mistyped names share one series, or they could grow the page without limit.
            model = spec.name if spec.name in self._repository else ""
            self.metrics.record(model, entrypoint, code, time.perf_counter() - start)
