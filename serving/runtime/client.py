"""A client for one model on TF Serving or on the built-in server. It does not load TensorFlow."""

import random
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import grpc
import numpy as np

from deixis.core.errors import DeixisError
from deixis.serving.runtime import protos
from deixis.serving.runtime.status import Code, ServingError, plain_message
from deixis.serving.runtime.tensors import Signature, read_signatures, read_tensors, write_tensors

_URL = re.compile(
    r"grpc(?P<tls>s?)://(?P<address>(\[[0-9a-fA-F:.]+\]|[^/:@\s]+):[0-9]{1,5})"
    r"(/(?P<name>[^/@]+)(@(?P<version>[^/@]+))?)?/?"
)
HOLD_HEADER = "deixis-hold"
"""Asks the built-in server to keep the version that answers loaded for a while. TF Serving ignores it."""
DIGEST_HEADER = "deixis-model-digest"
"""In the built-in server's answer to a request for metadata."""
_FIRST_PAUSE_SECONDS = 0.1
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # gRPC's own pauses between attempts to connect grow to two minutes, and calls fail at once meanwhile.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
)


@dataclass(frozen=True)
class Prediction:
    """A request's outputs, and the version that gave them."""

    version: int
    outputs: dict[str, np.ndarray]


@dataclass(frozen=True)
class ServedVersion:
    """One version on a server, with the address that keeps asking that very one."""

    url: str
    """`grpc[s]://HOST:PORT/NAME@VERSION`, with the version's number."""
    digest: str | None
    """Of the model's files, if the server tells."""
    signatures: Mapping[str, Signature]


class Client:
    """Safe to share between threads. A failed call raises `ServingError`, whose `code` is the gRPC status.

    Args:
        address: HOST:PORT.
        model: the model's name.
        version: a version's number or label. By default the server chooses its newest.
        timeout: the seconds that a call may take, retries included.
        retries: how often to try again after UNAVAILABLE, with pauses that double.
        tls: whether to encrypt the connection and check the server's certificate.
        root_certificates: a PEM file of authorities to trust instead of the usual ones. It implies `tls`.
    """

    def __init__(
        self,
        address: str,
        model: str,
        version: int | str | None = None,
        *,
        timeout: float = 120.0,
        retries: int = 5,
        tls: bool = False,
        root_certificates: Path | None = None,
    ) -> None:
        self._address, self._timeout, self._retries = address, timeout, retries
        self._scheme = "grpcs" if tls or root_certificates else "grpc"
        self._spec = protos.ModelSpec(name=model)
        if isinstance(version, str):
            self._spec.version_label = version
        elif version is not None:
            self._spec.version.value = version
        if tls or root_certificates:
            credentials = grpc.ssl_channel_credentials(root_certificates and root_certificates.read_bytes())
            self._channel = grpc.secure_channel(address, credentials, _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)

    @classmethod
    def from_url(cls, url: str, default_model: str, **options: Any) -> Self:
        """A client for `grpc[s]://HOST:PORT[/NAME[@VERSION]]`, where VERSION is a number or a label.

        `options` are the constructor's.
        """
        parts = _URL.fullmatch(url)
        if parts is None:
            raise DeixisError(f"{url} is not a model's address. Write grpc[s]://HOST:PORT[/NAME[@VERSION]].")
        version: Any = parts["version"]
        if version and re.fullmatch("[0-9]{1,18}", version):
            version = int(version)
        return cls(parts["address"], parts["name"] or default_model, version, tls=bool(parts["tls"]), **options)

    def predict(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Every output of `signature`. Strings are object arrays of bytes."""
        return self.prediction(signature, inputs).outputs

    def prediction(self, signature: str, inputs: Mapping[str, np.ndarray]) -> Prediction:
        """What `predict` returns, with the version that answered."""
        request = protos.PredictRequest(model_spec=self._spec)
        request.model_spec.signature_name = signature
        write_tensors(inputs, request.inputs)
        response, _ = self._call("PredictionService/Predict", request, protos.PredictResponse)
        return Prediction(response.model_spec.version.value, read_tensors(response.outputs))

    def signatures(self) -> Mapping[str, Signature]:
        """The model's signatures by name, as its server reports them."""
        return self._served().signatures

    def versions(self) -> dict[int, str]:
        """The state of each version that the server knows: START, LOADING, AVAILABLE, UNLOADING or END."""
        request = protos.GetModelStatusRequest(model_spec={"name": self._spec.name})
        response, _ = self._call("ModelService/GetModelStatus", request, protos.GetModelStatusResponse)
        name_of = protos.ModelVersionStatus.State.Name
        return {status.version: name_of(status.state) for status in response.model_version_status}

    def close(self) -> None:
        """Closes the connection, which ends calls under way."""
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _served(self) -> ServedVersion:
        request = protos.GetModelMetadataRequest(model_spec=self._spec, metadata_field=["signature_def"])
        response, call = self._call("PredictionService/GetModelMetadata", request, protos.GetModelMetadataResponse)
        definitions = protos.SignatureDefMap.FromString(response.metadata["signature_def"].value)
        url = f"{self._scheme}://{self._address}/{self._spec.name}@{response.model_spec.version.value}"
        digest = dict(call.trailing_metadata()).get(DIGEST_HEADER)
        return ServedVersion(url, digest, read_signatures(definitions.signature_def))

    def _headers(self) -> list[tuple[str, str]]:
        return []

    def _call(self, method: str, request: Any, response_class: Any) -> tuple[Any, grpc.Call]:
        call = self._channel.unary_unary(
            f"/tensorflow.serving.{method}", type(request).SerializeToString, response_class.FromString
        )
        deadline = time.monotonic() + self._timeout
        attempt = 0
        while True:
            try:
                return call.with_call(request, timeout=deadline - time.monotonic(), metadata=self._headers())
            except grpc.RpcError as error:
                code = Code[error.code().name]
                # At random, so that clients turned away together do not come back together.
                pause = _FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1)
                if code != Code.UNAVAILABLE or attempt >= self._retries or time.monotonic() + pause > deadline:
                    raise ServingError(code, self._explain(code, plain_message(error.details() or ""))) from None
            time.sleep(pause)
            attempt += 1

    def _explain(self, code: Code, details: str) -> str:
        if code == Code.INVALID_ARGUMENT:
            return details
        if code == Code.UNAVAILABLE:
            return f"The server at {self._address} is unavailable. Check that it is running. ({details})"
        if code == Code.DEADLINE_EXCEEDED:
            return f"The server at {self._address} did not answer within {self._timeout:g} seconds."
        return f"The server at {self._address} answered {code.name}: {details}"


class JobClient(Client):
    """For a job of many calls, which must all be answered by one version."""

    def pin(self) -> ServedVersion:
        """The version that the server chooses now. Its `url` always means that one."""
        return self._served()

    def predict(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        try:
            return super().predict(signature, inputs)
        except ServingError as error:
            if error.code != Code.NOT_FOUND:
                raise
            raise ServingError(
                error.code,
                f"The server at {self._address} no longer has version {self._spec.version.value} of "
                f"{self._spec.name!r}, which this began with. It stopped, so as not to mix two models' answers.",
            ) from None

    def _headers(self) -> list[tuple[str, str]]:
        return [(HOLD_HEADER, "1")]
