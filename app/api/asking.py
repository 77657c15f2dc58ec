"""What the functions that query a model share: opening it, and checking the user's photos and boxes."""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from deixis.api.defaults import default_model, is_default
from deixis.api.images import Picture, as_picture, is_batch, is_collection, is_path
from deixis.api.results import Answers, Item, Result
from deixis.core.errors import DeixisError
from deixis.core.progress import progress
from deixis.core.storage import absolute, in_bucket, location
from deixis.data.boxes import check_boxes
from deixis.data.dataset import Box
from deixis.data.masks import Rle
from deixis.serving.runtime.predictor import (
    ModelFacts,
    Predictor,
    inspect_model,
    is_remote,
    open_model,
    require_signature,
    task_of,
)
from deixis.serving.runtime.queries import PhotoQueries, naming
from deixis.serving.runtime.recalling import RecallingQueries, Sightings
from deixis.serving.runtime.versions import find_saved_model


class HasCorners(Protocol):
    """Such as supervision's `Detections`, and deixis's own results."""

    @property
    def xyxy(self) -> Any: ...


Boxes = Sequence[Sequence[float]] | np.ndarray | HasCorners
Reference = str | Path | None


def model_for(reference: Reference, task: str, signature: str) -> Predictor:
    """Opens a folder, a server's address or the default model. It stays open until a newer version is published."""
    if reference is None or is_default(reference):
        reference = default_model(task)
    if is_remote(reference) or ("://" in str(reference) and not in_bucket(reference)):
        return _opened(str(reference), (), signature)
    folder = find_saved_model(absolute(reference), task)
    files = (folder / "saved_model.pb", *folder.glob("variables/*"))
    return _opened(str(folder), tuple(file.stat().st_mtime_ns for file in files if file.exists()), signature)


def pinned(reference: Reference, task: str) -> str:
    """Names the version that `reference` means now, so that a job's many calls are all answered by one model."""
    if reference is None or is_default(reference):
        reference = default_model(task)
    if is_remote(reference) or ("://" in str(reference) and not in_bucket(reference)):
        return inspect_model(reference, task).reference
    return str(find_saved_model(absolute(reference), task))


def folder_of(reference: Reference, task: str) -> Path | None:
    """The SavedModel's, if the model is a folder of the user's."""
    is_folder = reference and not (is_remote(reference) or is_default(reference))
    return find_saved_model(location(str(reference)), task) if is_folder else None


def pinned_model(reference: Reference, task: str, signature: str) -> Predictor:
    """`model_for`, for a job of many calls."""
    return model_for(pinned(reference, task), task, signature)


@functools.lru_cache(maxsize=3)  # One for each task.
def _opened(reference: str, _changed: tuple[int, ...], signature: str) -> Predictor:
    return open_model(reference, signature)


class Subject:
    """A photo, its `boxes` if the user gave any, and the open models to ask about it."""

    def __init__(
        self,
        photo: Picture,
        boxes: list[Box] | None,
        model: Predictor,
        segmenter: Predictor | None,
        sightings: Sightings | None = None,
        is_one_of_many: bool = False,
    ) -> None:
        """What the networks see is kept in any `sightings`. Among many photos, an answer's rivals aren't described."""
        if boxes is None:
            require_detector(model)
        read = functools.cache(photo.read)
        self.photo, self.boxes, self.is_one_of_many = photo, boxes, is_one_of_many
        self.queries = (
            RecallingQueries(model, read, photo.digest, sightings) if sightings else PhotoQueries(model, read)
        )
        self._segmenter = segmenter and PhotoQueries(segmenter, read)

    def masks(self, boxes: Iterable[Box]) -> dict[Box, Rle]:
        """Empty unless masks were asked for. A call costs about the same for one box as for many."""
        distinct = list(dict.fromkeys(boxes))
        return dict(zip(distinct, self._segmenter.segment(distinct), strict=True)) if self._segmenter else {}

    def answered_by(self, answer: Callable[["Subject"], Iterable[Item]]) -> Answers[Item]:
        with naming(self.photo.name):
            return Answers(answer(self), self.photo)


class Question(Protocol):
    """What to find out about a photo. It can be pickled, and its `repr` has all that its answers depend on."""

    @property
    def result(self) -> type[Result]: ...

    def __call__(self, subject: Subject) -> Sequence[Any]: ...


def ask_about(
    question: Question,
    images: Any,
    boxes: Any,
    model: Reference,
    masks: bool,
    mask_model: Reference,
    fps: float | None,
    beam_options: Sequence[str],
) -> Answers[Any]:
    """`ask`, or a `survey` if any of the `images` is a folder or a clip."""
    images = list(images) if is_batch(images) else images
    paths = images if isinstance(images, list) else [images]
    if not any(map(is_collection, paths)):
        return ask(question, images, boxes, model, masks, mask_model)
    if boxes is not None or not all(map(is_path, paths)):
        raise DeixisError("A folder or a clip can come only with other paths, and without boxes.")
    from deixis.api.surveying import survey  # Beam is slow to import.

    return survey(question, paths, model, masks, mask_model, fps, beam_options)


def ask(
    answer: Callable[[Subject], Iterable[Any]],
    images: Any,
    boxes: Any,
    model: Reference,
    masks: bool,
    mask_model: Reference,
) -> Answers[Any]:
    """The `answer` about one photo, or about each of a batch. All are checked before any model is loaded."""
    is_one = not is_batch(images)
    photos = [as_picture(images)] if is_one else [as_picture(each, number) for number, each in enumerate(images, 1)]
    given = [boxes] if is_one else _for_each_photo(boxes, len(photos))
    checked = [boxes_in(photo, some) for photo, some in zip(photos, given, strict=True)]
    if not photos:
        return Answers()
    if len(photos) > 1:
        model, mask_model = pinned_pair(model, masks, mask_model)
    predictor = model_for(model, "refexp", "locate")
    segmenter = segmenter_for(masks, mask_model)
    subjects = (Subject(photo, some, predictor, segmenter) for photo, some in zip(photos, checked, strict=True))
    if is_one:
        return next(subjects).answered_by(answer)
    counted = progress("asking the model", subjects, total=len(photos), unit="photo")
    return Answers(subject.answered_by(answer) for subject in counted)


def segmenter_for(masks: bool, mask_model: Reference) -> Predictor | None:
    """Naming a model asks for its masks."""
    return model_for(mask_model, "segment", "segment") if masks or mask_model else None


def pinned_pair(model: Reference, masks: bool, mask_model: Reference) -> tuple[str, str | None]:
    """The model, and the segmenter if masks are asked for, each `pinned`."""
    return pinned(model, "refexp"), pinned(mask_model, "segment") if masks or mask_model else None


def boxes_in(photo: Picture, boxes: Any) -> list[Box] | None:
    """`Boxes` as xywh in pixels, clipped."""
    if np.ndim(corners := getattr(boxes, "xyxy", ())) == 2:
        boxes = [Box.from_xyxy(*each) for each in np.asarray(corners, float).tolist()]
    return None if boxes is None else check_boxes(boxes, photo.width, photo.height, photo.name)


def _for_each_photo(boxes: Any, count: int) -> Sequence[Any]:
    if boxes is None:
        return [None] * count
    if not isinstance(boxes, Sequence | np.ndarray) or len(boxes) != count:
        raise DeixisError(f"For a list of photos, give a list with each photo's boxes. There are {count} photos.")
    return list(boxes)


def require_detector(model: Predictor) -> None:
    """Refuses a model that has no `detect` signature."""
    if "detect" not in model.signatures():
        raise DeixisError("This model was exported without a detector. Give the boxes with --box.")


def model_with(signature: str, reference: Reference) -> ModelFacts:
    """The model at `reference`, or else the default one, which must have `signature`."""
    task = task_of(signature)
    model = inspect_model(default_model(task) if reference is None or is_default(reference) else reference, task)
    require_signature(signature, model.signatures, model.reference)
    return model
