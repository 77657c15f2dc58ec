"""What a recipe can say about the detector."""

from pathlib import Path

from pydantic import Field

from deixis.core.settings import Settings, Share
from deixis.models.pretrained import PretrainedSource

DETR = "facebook/detr-resnet-50"


class DetectorSettings(Settings):
    """Only `weights` and `short_side` change the proposals; the rest choose among them."""

    weights: str = DETR
    """A Hugging Face repository, or a folder that holds its `model.safetensors`."""
    short_side: int = Field(default=320, ge=64, le=1600)
    """Pixels that a photo's shorter side is scaled to. DETR's authors used 800. Time grows with the area."""
    min_confidence: Share = 0.6
    """A proposal is kept if its chance of being an object, of whatever class, is above this."""
    fallback_confidence: Share = 0.15
    """Takes the place of `min_confidence` in a photo where no proposal is above that."""
    max_boxes: int = Field(default=16, ge=1, le=100)
    """The most boxes for one photo."""

    @property
    def origin(self) -> PretrainedSource:
        return PretrainedSource(self.weights, usual=DETR, part="detector")

    @property
    def own_weights(self) -> Path | None:
        return self.origin.own_weights
