"""What the proposal job and the exported graph ask of a detector."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from deixis.data.dataset import Box, DetectedBox


class Detections(NamedTuple):
    """M objects in one photo, best first."""

    boxes: Any
    """float32 [M, 4]: x, y, width and height in the photo's pixels."""
    labels: Any
    """string [M]: the likeliest of the detector's classes, which for any other thing is a look-alike."""
    confidences: Any
    """float32 [M]: the probability that the box holds an object of any class."""
    class_probs: Any
    """float32 [M, C], over `Detector.classes`, given that it does."""
    num_confident: Any
    """int32 []: how many of the first are sure enough to show or describe. The rest are only candidates.

    It is more than M only where it is past `MAX_BOXES`, and an export then refuses the photo.
    """


class Detector(Protocol):
    """What a row of `DETECTORS` names. It is made from its `DetectorSettings`, and loads weights when they are used."""

    max_boxes: int
    """The most that `detect` lists."""
    classes: Sequence[str]
    """The C classes that phrases can name through it. A stock detector has none."""
    identity: tuple[Any, ...]
    """What changes the result of `encode`, besides the photo and the pretrained weights."""

    @property
    def layers(self) -> list[Any]:
        """The Keras layers, for an export to track."""

    def encode(self, photo: Any) -> dict[str, Any]:
        """The costly half: RGB uint8 [H, W, 3] to tensors, which the cache keeps."""

    def detect(self, encoded: dict[str, Any], size: Any) -> Detections:
        """The cheap half. `size` is the photo's width and height, float32 [2]. There may be no object.

        Here and in `classify`, `encoded` also has the uint8 `photo`, for a detector that looks at some boxes' crops.
        """

    def classify(self, encoded: dict[str, Any], size: Any, boxes: Any) -> Any:
        """The `class_probs` [N, C] of any xywh `boxes` [N, 4] in pixels."""


def as_records(found: Detections) -> tuple[DetectedBox, ...]:
    """A detector's tensors, as a data set's photo keeps them."""
    boxes, labels, confidences = (part.numpy().tolist() for part in found[:3])
    return tuple(map(DetectedBox, map(Box._make, boxes), map(bytes.decode, labels), confidences))
