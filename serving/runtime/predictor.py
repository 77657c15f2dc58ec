"""One way to inspect and ask a model, whether it is in this process or behind a server."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from deixis.core.errors import DeixisError
from deixis.core.files import digest_of, file_digest, local_copy
from deixis.core.storage import absolute, in_bucket, location
from deixis.data.media.photos import list_files
from deixis.serving.runtime import protos
from deixis.serving.runtime.session import Session
from deixis.serving.runtime.status import Code, ServingError
from deixis.serving.runtime.tensors import Signature, read_signatures
from deixis.serving.runtime.versions import find_saved_model

__all__ = ["Predictor", "find_saved_model", "is_remote", "open_model", "require_signature"]

T = TypeVar("T")


class Predictor(Protocol):
    """A loaded model or a connection to a served one."""

    def predict(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Every output of `signature`. Strings are object arrays of bytes. Refusals raise `ServingError`."""

    def signatures(self) -> Mapping[str, Signature]:
        """The signatures that can be called, by name."""

    def close(self) -> None:
        """Frees the model or the connection."""


def is_remote(reference: str | Path) -> bool:
    """Whether `reference` is a server's address."""
    return str(reference).startswith(("grpc:/", "grpcs:/"))


def task_of(signature: str) -> str:
    """The usual name of the model that has `signature`."""
    return next((task for task in ("caption", "segment") if signature.startswith(task)), "refexp")


def with_fallback(ask: Callable[[str], T], name: str) -> T:
    """`ask` of a task's usual `name`. On a server with no `caption`, a `refexp` of the user's classes captions."""
    try:
        return ask(name)
    except ServingError as error:
        if name == "caption" and error.code == Code.NOT_FOUND:
            with suppress(ServingError):
                return ask("refexp")
        raise


def open_model(reference: str | Path, signature: str, quick_start: bool = True) -> Predictor:
    """Opens the model that has `signature`.

    Args:
        reference: a run's folder, a folder of models or of versions, a SavedModel folder, or
            `grpc[s]://HOST:PORT[/NAME[@VERSION]]`.
        signature: chooses among several models, by `task_of`.
        quick_start: see `Session`.
    """

    def opened(name: str) -> Predictor:
        predictor = _open(reference, name, quick_start)
        try:
            require_signature(signature, predictor.signatures(), reference)
        except DeixisError:
            predictor.close()
            raise
        return predictor

    return with_fallback(opened, task_of(signature))


def require_signature(signature: str, known: Collection[str], reference: str | Path) -> None:
    """Raises `DeixisError`, naming the model at `reference`, unless `signature` is among the `known`."""
    if signature == "caption" and signature not in known and "locate" in known:
        raise DeixisError(
            f"The model at {reference} has no signature 'caption'. If an earlier release trained it from boxes, run "
            "its `deixis train` command again, and it will caption with its classes. Otherwise name a captioner."
        )
    if signature not in known:
        raise DeixisError(
            f"The model at {reference} has no signature {signature!r}, "
            f"only {', '.join(known) or 'none'}. Name a model that has it."
        )


def _open(reference: str | Path, default_name: str, quick_start: bool) -> Predictor:
    if is_remote(reference):
        from deixis.serving.runtime.client import Client, JobClient

        is_pinned = re.search("@[0-9]+/?$", url := _url(reference))
        return (JobClient if is_pinned else Client).from_url(url, default_name)
    if "://" in str(reference) and not in_bucket(reference):
        raise DeixisError(f"{reference} is not a model. Name a folder or grpc[s]://HOST:PORT[/NAME[@VERSION]].")
    return Session(local_copy(find_saved_model(location(reference), default_name)), quick_start)


def _url(reference: str | Path) -> str:
    """Path("grpc://host") keeps only one of the slashes."""
    scheme, _, rest = str(reference).partition(":")
    return f"{scheme}://{rest.lstrip('/')}"


@dataclass(frozen=True)
class ModelFacts:
    """What can be known of a model without loading it."""

    reference: str
    """For `open_model`. It names the version that was current, so it stays the same model."""
    identity: str
    """The digest of its files. Where a server doesn't tell that, the digest of `reference`."""
    signatures: Mapping[str, Signature]
    former_identity: str | None = None
    """Of a served model: the identity by which releases 1 and 2 named the work that it had finished."""


def inspect_model(reference: str | Path, default_name: str) -> ModelFacts:
    """The facts of the model at `reference`, or of `default_name` if it holds several, without loading it."""
    if is_remote(reference) or ("://" in str(reference) and not in_bucket(reference)):
        return with_fallback(lambda name: _inspect_served(_url(reference), name), default_name)
    folder = find_saved_model(absolute(reference), default_name)
    graph = folder / "saved_model.pb"
    try:
        graphs = protos.SavedModel.FromString(graph.read_bytes()).meta_graphs
    except DecodeError as error:
        raise DeixisError(f"{graph} is damaged ({error}). Export the model again.") from error
    definitions = {name: each for served in graphs for name, each in served.signature_def.items()}
    return ModelFacts(str(folder), model_digest(folder), read_signatures(definitions))


def model_digest(folder: Path) -> str:
    """Of a SavedModel's graph, weights and assets. The variables' index holds a checksum of each weight."""
    others = (path for path in list_files(folder) if path.suffix == ".index" or path.parent.name == "assets")
    return digest_of(*map(file_digest, [folder / "saved_model.pb", *others]))


def _inspect_served(url: str, default_name: str) -> ModelFacts:
    from deixis.serving.runtime.client import JobClient

    with JobClient.from_url(url, default_name) as client:
        served = client.pin()
        versions = sorted(number for number, state in client.versions().items() if state == "AVAILABLE")
    # A label may have moved since, so nothing tells which version did the work that is stored under one.
    former = None if re.search("@(?![0-9]+/?$)", url) else digest_of(url, versions)
    return ModelFacts(served.url, served.digest or digest_of(served.url), served.signatures, former)
