"""What the functions that query a model share: opening it, and checking the user's photo and boxes."""

import functools
from collections.abc import Sequence
from pathlib import Path

from deixis.api.defaults import default_model, is_default
from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, in_bucket
from deixis.data.boxes import check_boxes
from deixis.data.dataset import Box
from deixis.data.photos import probe_photo
from deixis.serving.runtime.predictor import (
    ModelFacts,
    Predictor,
    inspect_model,
    is_remote,
    open_model,
    require_signature,
)
from deixis.serving.runtime.queries import PhotoQueries
from deixis.serving.runtime.versions import find_saved_model


def model_for(reference: str | Path | None, task: str, signature: str, many_requests: bool = False) -> Predictor:
    """Opens a folder, a server's address or the default model. It stays open until a newer version is published."""
    if reference is None or is_default(reference):
        reference = default_model(task)
    if is_remote(reference) or ("://" in str(reference) and not in_bucket(reference)):
        return _opened(str(reference), None, signature, many_requests)
    folder = find_saved_model(absolute(reference), task)
    graph = folder / "saved_model.pb"
    return _opened(str(folder), graph.stat().st_mtime_ns if graph.exists() else None, signature, many_requests)


@functools.lru_cache(maxsize=2)
def _opened(reference: str, _changed: int | None, signature: str, many_requests: bool) -> Predictor:
    return open_model(reference, signature, quick_start=not many_requests)


def ask_about(
    image: Path, boxes: Sequence[Sequence[float]] | None, reference: str | Path | None
) -> tuple[PhotoQueries, list[Box] | None]:
    """The model's queries about a photo, and its xywh `boxes` in pixels, clipped. Without boxes, it must detect.

    The photo and boxes are checked before any model is loaded.
    """
    photo = probe_photo(image)
    clipped = None if boxes is None else check_boxes(boxes, photo.width, photo.height, str(image))
    model = model_for(reference, "refexp", "locate")
    if clipped is None:
        require_detector(model)
    return PhotoQueries(model, image.read_bytes()), clipped


def require_detector(model: Predictor) -> None:
    """Refuses a model that has no `detect` signature."""
    if "detect" not in model.signatures():
        raise DeixisError("This model was exported without a detector. Give the boxes with --box.")


def model_with(signature: str, reference: str | Path | None) -> ModelFacts:
    """The model at `reference`, or else the default one, which must have `signature`."""
    task = "caption" if signature == "caption" else "refexp"
    model = inspect_model(default_model(task) if reference is None or is_default(reference) else reference, task)
    require_signature(signature, model.signatures, model.reference)
    return model
