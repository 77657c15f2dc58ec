"""What a grounder can ask of one photo. An export answers from its networks, and scoring from the feature cache."""

from typing import Any, NamedTuple, Protocol


class Candidates(NamedTuple):
    """A photo's N boxes, of which there may be none."""

    boxes: Any
    """xywh [N, 4] in pixels."""
    confidences: Any
    """[N]: 1 for boxes that the user gave."""
    class_probs: Any
    """[N, C], over the detector's `classes`."""


class View(Protocol):
    """Each method may run a network, so it is called only where a phrase needs it. Boxes are xywh [N, 4] in pixels."""

    pixels: Any
    """uint8 [H, W, 3]"""

    def detections(self) -> Candidates:
        """The detector's boxes, best first."""

    def features(self, boxes: Any) -> Any:
        """`box_features`, from SigLIP's one pass over the photo."""

    def crops(self, boxes: Any) -> Any:
        """Unit vectors [N, D], each from a pass over that box alone."""

    def embed_texts(self, texts: Any) -> Any:
        """SigLIP's unit vectors [K, D]."""

    def proposals(self) -> dict[str, Any]:
        """`OwlVit.encode`."""

    def embed_nouns(self, nouns: Any) -> Any:
        """`OwlVit.embed`."""
