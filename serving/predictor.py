"""One way to ask a model, whether it is in this process or behind a server."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Protocol

import numpy as np

from deixis.formats.copies import local_copy
from deixis.formats.errors import DeixisError
from deixis.formats.storage import in_bucket, location
from deixis.serving.folders import find_saved_model
from deixis.serving.session import Session
from deixis.serving.tensors import Signature

__all__ = ["Predictor", "find_saved_model", "is_remote", "open_model", "require_signature"]


class Predictor(Protocol):
    def predict(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Every output of `signature`. Strings are object arrays of bytes. Refusals raise `ServingError`."""

    def signatures(self) -> Mapping[str, Signature]: ...

    def close(self) -> None: ...


def is_remote(reference: str | Path) -> bool:
    return str(reference).startswith(("grpc:/", "grpcs:/"))


def open_model(reference: str | Path, signature: str, quick_start: bool = False) -> Predictor:
    """Opens the model that has `signature`.

    Args:
        reference: a run's folder, a folder of models or of versions, a SavedModel folder, or
            `grpc[s]://HOST:PORT[/NAME[@VERSION]]`.
        signature: chooses among several models: `caption` for the captioning signatures, else `refexp`.
        quick_start: for a few requests; see `Session`.
    """
    predictor = _open(reference, "caption" if signature.startswith("caption") else "refexp", quick_start)
    try:
        require_signature(signature, predictor.signatures(), reference)
    except DeixisError:
        predictor.close()
        raise
    return predictor


def require_signature(signature: str, known: Collection[str], reference: str | Path) -> None:
    if signature not in known:
        raise DeixisError(
            f"The model at {reference} has no signature {signature!r}, "
            f"only {', '.join(known) or 'none'}. Name a model that has it."
        )


def _open(reference: str | Path, default_name: str, quick_start: bool) -> Predictor:
    if is_remote(reference):
        from deixis.serving.client import Client

        # Path("grpc://host") keeps only one of the slashes.
        scheme, _, rest = str(reference).partition(":")
        return Client.from_url(f"{scheme}://{rest.lstrip('/')}", default_name)
    if "://" in str(reference) and not in_bucket(reference):
        raise DeixisError(f"{reference} is not a model. Name a folder or grpc[s]://HOST:PORT[/NAME[@VERSION]].")
    return Session(local_copy(find_saved_model(location(reference), default_name)), quick_start)
