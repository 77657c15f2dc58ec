"""What a grounder can ask of one photo. An export answers from its networks, and scoring from the feature cache."""

from typing import Any, NamedTuple, Protocol

from deixis.models.refexp.grounding.colours import shipped_colour_network
from deixis.preprocessing.blankness import is_grey
from deixis.preprocessing.cropping import whole_box


class Candidates(NamedTuple):
    """A photo's N boxes, of which there may be none."""

    boxes: Any
    """xywh [N, 4] in pixels."""
    confidences: Any
    """[N]: 1 for boxes that the user gave."""
    class_probs: Any
    """[N, C], over the detector's `classes`."""


class Perception(Protocol):
    """Each method may run a network, so it is called only where a phrase needs it. Boxes are xywh [N, 4] in pixels."""

    def outline(self) -> tuple[Any, Any]:
        """The photo's width and height [2], and whether it is grey."""

    def colours(self, boxes: Any) -> Any:
        """`ColourNetwork.log_odds`."""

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


class Pixels:
    """The part of a `Perception` that takes only the photo, uint8 [H, W, 3]."""

    def __init__(self, pixels: Any) -> None:
        self.pixels = pixels

    def outline(self) -> tuple[Any, Any]:
        return whole_box(self.pixels)[0, 2:], is_grey(self.pixels)

    def colours(self, boxes: Any) -> Any:
        return shipped_colour_network().log_odds(self.pixels, boxes)
