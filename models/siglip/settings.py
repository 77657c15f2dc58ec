"""What a recipe can say about SigLIP."""

from pathlib import Path
from typing import Literal

from deixis.formats.settings import Settings
from deixis.models.published import Published

SIGLIP = "google/siglip-base-patch16-224"

Window = tuple[float, float, float, float]
"""A part of a photo or box: x, y, width and height in shares of it."""
ALL_OF_IT: Window = (0.0, 0.0, 1.0, 1.0)


class SiglipSettings(Settings):
    name: Literal["siglip"] = "siglip"
    weights: str = SIGLIP
    """A Hugging Face repository, or a folder that holds its `model.safetensors` and `spiece.model`."""
    exact_text: bool = False
    """Compute every padding position of a text, which takes three times as long."""

    @property
    def origin(self) -> Published:
        return Published(self.weights, usual=SIGLIP, part="backbone")

    @property
    def own_weights(self) -> Path | None:
        return self.origin.own_weights

    @property
    def licences(self) -> dict[str, str]:
        return self.origin.licences
