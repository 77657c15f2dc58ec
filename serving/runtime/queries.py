"""One photo's questions as requests to a model, wherever it runs."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from more_itertools import chunked

from deixis.core.errors import DeixisError
from deixis.core.limits import FRAMES_PER_CLIP, MAX_PHRASES
from deixis.core.storage import location
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Box, DetectedBox, Photo
from deixis.data.masks import Rle
from deixis.data.media.clips import is_clip, read_frames
from deixis.data.media.photos import for_graph
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.status import ServingError, invalid

Outputs = dict[str, Any]
Result = TypeVar("Result")

_MASKS_AT_ONCE = 256
"""It bounds a request's time and size, and every export of the segmenter takes this many."""
_DECODER_FAILURE = re.compile(r"jpeg::|Invalid (JPEG|PNG|GIF)|Input size should match|decode WebP", re.IGNORECASE)


def output(name: str, **options: Any) -> Any:
    """A field of a typed result that holds the signature's output `name`. Give a default if older models lack it."""
    return dataclasses.field(metadata={"output": name}, **options)


def result_of(kind: type[Result], outputs: Outputs, index: int | tuple[int, ...], **others: Any) -> Result:
    """A dataclass whose `output` fields have the outputs' values at `index`, as plain numbers and text."""
    names = _outputs_of(kind)  # type: ignore[arg-type]
    values = {field: outputs[name][index] for field, name in names.items() if name in outputs and field not in others}
    plain = {field: value.decode() if isinstance(value, bytes) else value.tolist() for field, value in values.items()}
    return kind(**plain | others)


@functools.cache
def _outputs_of(kind: type) -> dict[str, str]:
    return {field.name: field.metadata["output"] for field in dataclasses.fields(kind) if field.metadata}


class PhotoQueries:
    """Each method returns the signature's outputs without their batch axis."""

    def __init__(self, model: Predictor, image_bytes: bytes | Callable[[], bytes]) -> None:
        """A function is called when the photo is first needed."""
        self._model = model
        self._image_bytes = image_bytes

    @property
    def can_detect(self) -> bool:
        return "detect" in self._model.signatures()

    def locate(self, texts: Sequence[str], boxes: Sequence[Box]) -> Outputs:
        return self._ask("locate", texts=strings(texts), **_boxes(boxes))

    def find(self, texts: Sequence[str]) -> Outputs:
        return self._ask("find", texts=strings(texts))

    def detect(self) -> Outputs:
        return self._ask("detect")

    def describe(self, boxes: Sequence[Box], targets: int) -> Outputs:
        return self._ask("describe", num_targets=np.array(targets, np.int32), **_boxes(boxes))

    def caption(self) -> Outputs:
        return self._ask("caption")

    def phrases(self, boxes: Sequence[Box], nouns: Sequence[str], targets: int) -> Outputs:
        return self._ask("phrases", nouns=strings(nouns), num_targets=np.array(targets, np.int32), **_boxes(boxes))

    def segment(self, boxes: Sequence[Box]) -> list[Rle]:
        """Unlike the others, it returns the masks themselves. Without boxes, the model is not asked."""
        answers = (self._ask("segment", **_boxes(some)) for some in chunked(boxes, _MASKS_AT_ONCE))
        return [Rle(tuple(each["size"].tolist()), counts.decode()) for each in answers for counts in each["masks"]]

    def _ask(self, signature: str, **inputs: np.ndarray) -> Outputs:
        return ask_one_row(self._model, signature, image_bytes=np.array(self._decodable, object), **inputs)

    @functools.cached_property
    def _content(self) -> bytes:
        return self._image_bytes() if callable(self._image_bytes) else self._image_bytes

    @functools.cached_property
    def _decodable(self) -> bytes:
        content = self._content
        try:
            return for_graph(content)
        except DeixisError as error:
            raise invalid(str(error)) from error  # As the graph refuses a photo that it can't decode.


def caption_file(model: Predictor, path: Path) -> Outputs:
    """Captions a photo or a clip."""
    if not is_clip(path):
        with naming(path):
            return PhotoQueries(model, path.read_bytes()).caption()
    frames = np.array(read_frames(path, FRAMES_PER_CLIP), object)
    with naming(path):
        return ask_one_row(model, "caption_video", frames_bytes=frames, num_frames=np.array(len(frames), np.int32))


def ask_one_row(model: Predictor, signature: str, **inputs: np.ndarray) -> Outputs:
    outputs = model.predict(signature, {name: value[None] for name, value in inputs.items()})
    return {name: value[0, ...] for name, value in outputs.items()}


@contextmanager
def naming(photo: Path | str) -> Iterator[None]:
    """A model's refusal can't name the file, which it never saw."""
    try:
        yield
    except DeixisError as error:
        is_damaged = _DECODER_FAILURE.search(str(error))
        message = f"{photo} is damaged: its pixels can't be decoded. Restore it, or leave it out."
        error.args = (message if is_damaged else f"{photo}: {error}",)
        if isinstance(error, ServingError):
            error.message = error.args[0]
        raise


def is_understood(outputs: Outputs, row: int) -> bool:
    """Of a phrase among the outputs of `locate` or `find`. A model that can't tell answers every phrase."""
    return "is_understood" not in outputs or bool(outputs["is_understood"][row])


def detected_boxes(outputs: Outputs) -> list[Box]:
    """The confident boxes among the outputs of `detect` or `find`, best first. An older model gives no others."""
    return candidate_boxes(outputs)[: outputs.get("num_confident")]


def candidate_boxes(outputs: Outputs) -> list[Box]:
    """Every box among those outputs."""
    return [Box(*box) for box in outputs["boxes"][: outputs["num_boxes"]].tolist()]


def detections_in(outputs: Outputs) -> tuple[DetectedBox, ...]:
    """Every box among those outputs, with its label and confidence."""
    labels = map(bytes.decode, outputs["labels"])
    return tuple(map(DetectedBox, candidate_boxes(outputs), labels, outputs["confidences"].tolist()))


def other_objects(outputs: Outputs, box: Box) -> tuple[DetectedBox, ...]:
    """The confident ones among those outputs, without the object that `box` is around."""
    sure = detections_in(outputs)[: outputs.get("num_confident")]
    return tuple(each for each in sure if iou(each.box, box)[0, 0] < HIT_IOU)


class ExportedReader:
    """Asks an exported model about a data set's photo, from its bytes.

    With `own_detector` false, the detected boxes are the ones that the photo comes with.
    """

    def __init__(self, model: Predictor, photo: Photo, own_detector: bool = True) -> None:
        self._queries = PhotoQueries(model, location(photo.path).read_bytes())
        self._photo = photo
        self._own_detector = own_detector
        self.understood: Counter[bool] = Counter()
        """How many of the phrases asked so far were understood, and how many not. Empty if the model can't tell."""

    def detect(self) -> tuple[DetectedBox, ...]:
        return detections_in(self._queries.detect())

    def describe(self, regions: Sequence[int]) -> list[str]:
        boxes = [region.box for region in self._photo.regions]
        targets_first = [boxes[i] for i in regions] + [box for i, box in enumerate(boxes) if i not in regions]
        texts = self._queries.describe(targets_first, len(regions))["texts"]
        return [text.decode() for text in texts[: len(regions)]]

    def rank(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], np.ndarray]:
        boxes, columns = self._boxes(among_detected), {}
        for number, (own, outputs) in enumerate(self.ask(texts, among_detected)):
            # Each request may add boxes for its own phrases' nouns.
            shared = int(outputs.get("num_detected", len(own)))
            boxes = own if number == 0 else boxes + own[shared:]
            columns[number] = [*range(shared), *range(len(boxes) - len(own) + shared, len(boxes))], outputs["scores"]
        scores = np.zeros((len(texts), len(boxes)))
        for number, (places, own_scores) in columns.items():
            scores[number * MAX_PHRASES :][:MAX_PHRASES, places] = own_scores[:, : len(places)]
        return boxes, scores

    def ask(self, texts: Sequence[str], among_detected: bool) -> Iterator[tuple[list[Box], Outputs]]:
        """The boxes and outputs of each request that the texts take."""
        for some in chunked(texts, MAX_PHRASES):
            if among_detected and self._own_detector:
                outputs = self._queries.find(some)
                boxes = candidate_boxes(outputs)
            else:
                boxes = self._boxes(among_detected)
                outputs = self._queries.locate(some, boxes)
            self.understood.update(map(bool, outputs.get("is_understood", ())))
            yield boxes, outputs

    def _boxes(self, among_detected: bool) -> list[Box]:
        return [item.box for item in (self._photo.detections if among_detected else self._photo.regions)]


def strings(texts: Sequence[str]) -> np.ndarray:
    return np.array([text.encode(errors="replace") for text in texts], object)


def _boxes(boxes: Sequence[Box]) -> Outputs:
    return {"boxes": np.array(boxes, np.float32).reshape(-1, 4), "num_boxes": np.array(len(boxes), np.int32)}
