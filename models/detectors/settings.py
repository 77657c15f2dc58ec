"""The table of detectors, and what a recipe can say about one."""

from pydantic import Field

from deixis.core.settings import Share
from deixis.models.pretrained import Network, PretrainedSettings

DETECTORS = {"detr": Network("deixis.models.detectors.detr:DetrDetector", "facebook/detr-resnet-50", "Apache-2.0")}
"""Each is a `detector.Detector`."""


class DetectorSettings(PretrainedSettings):
    """Only `weights` and `short_side` change the proposals; the rest choose among them."""

    table = DETECTORS
    part = "detector"

    short_side: int = Field(default=320, ge=64, le=1600)
    """Pixels that a photo's shorter side is scaled to.

    Time grows with the area. DETR's authors used 800: raise it for small objects in large photos.
    """
    min_confidence: Share = 0.6
    """A proposal is kept if its chance of being an object, of whatever class, is above this.

    Lower covers more objects, but each box costs features and is a rival in ranking.
    """
    fallback_confidence: Share = 0.15
    """Takes the place of `min_confidence` in a photo where no proposal is above that.

    Make the two equal to turn it off.
    """
    max_boxes: int = Field(default=100, ge=1, le=100)
    """Keeps only so many of a photo's boxes, the best. DETR proposes 100."""
    classifies: bool = False
    """Whether phrases can name its classes. Given boxes then cost a pass of the detector too."""


OPEN_DETECTORS = {
    "owl-vit": Network(
        "deixis.models.detectors.owl_vit:OwlVit", "google/owlvit-base-patch32", "Apache-2.0", ("merges.txt",)
    )
}
"""These find whatever a noun names."""


class OpenDetectorSettings(PretrainedSettings):
    """The detector that finds boxes for any noun."""

    table = OPEN_DETECTORS
    part = "composition.open_detector"

    side: int = Field(default=576, ge=64, le=1536, multiple_of=32)
    """Pixels of the square that a photo is stretched to. Its authors' 768 takes twice as long, for no gain on `val`."""
