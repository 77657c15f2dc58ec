"""What the proposal job and the exported graph ask of a detector."""

from typing import Any, NamedTuple, Protocol


class Detections(NamedTuple):
    """M objects in one photo, best first."""

    boxes: Any
    """float32 [M, 4]: x, y, width and height in the photo's pixels."""
    labels: Any
    """string [M]: the likeliest of the detector's classes, which for any other thing is a look-alike."""
    confidences: Any
    """float32 [M]: the probability that the box holds an object of any class."""


class Detector(Protocol):
    """What a row of `DETECTORS` names. It is made from its `DetectorSettings`, and loads weights when they are used."""

    max_boxes: int
    identity: tuple[Any, ...]
    """What changes the result of `encode`, besides the photo and the pretrained weights."""

    @property
    def layers(self) -> list[Any]:
        """The Keras layers, for an export to track."""

    def encode(self, photo: Any) -> dict[str, Any]:
        """The costly half: RGB uint8 [H, W, 3] to tensors, which the cache keeps."""

    def detect(self, encoded: dict[str, Any], size: Any) -> Detections:
        """The cheap half. `size` is the photo's width and height, float32 [2]. There may be no object."""
