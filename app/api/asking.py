"""What the functions that query a model share: opening it, and checking the user's photo and boxes."""

import functools
from collections.abc import Sequence
from pathlib import Path

from deixis.api.defaults import default_model, is_default
from deixis.formats.boxes import check_boxes
from deixis.formats.dataset import Box
from deixis.formats.errors import DeixisError
from deixis.formats.limits import MAX_BOXES
from deixis.formats.photos import probe_photo
from deixis.serving.folders import find_saved_model
from deixis.serving.predictor import Predictor, is_remote, open_model


def model_for(reference: str | Path | None, task: str, signature: str) -> Predictor:
    """Stays open for the next call, unless a newer version has been published meanwhile."""
    if reference is None or is_default(reference):
        reference = default_model(task)
    if is_remote(reference) or "://" in str(reference):
        return _opened(str(reference), None, signature)
    folder = find_saved_model(Path(reference).expanduser().absolute(), task)
    graph = folder / "saved_model.pb"
    return _opened(str(folder), graph.stat().st_mtime_ns if graph.exists() else None, signature)


@functools.lru_cache(maxsize=2)
def _opened(reference: str, _changed: int | None, signature: str) -> Predictor:
    return open_model(reference, signature)


def checked_boxes(image: Path, boxes: Sequence[Sequence[float]] | None) -> list[Box] | None:
    """Checks the photo too, before any model is loaded."""
    photo = probe_photo(image)
    if boxes is None:
        return None
    if len(boxes) > MAX_BOXES:
        raise DeixisError(f"{image} was given {len(boxes)} boxes, and the limit is {MAX_BOXES}. Give fewer.")
    try:
        given = [Box(*map(float, box)) for box in boxes]
    except (TypeError, ValueError) as error:
        raise DeixisError("Boxes must be a list with four numbers for each: x, y, width, height.") from error
    return check_boxes(given, photo.width, photo.height, str(image))


def require_detector(model: Predictor) -> None:
    if "detect" not in model.signatures():
        raise DeixisError("This model was exported without a detector. Give the boxes with --box.")
