"""What a recipe can say about SigLIP."""

from typing import Literal

from deixis.formats.settings import Settings
from deixis.models.published import Published

SIGLIP = "google/siglip-base-patch16-224"


class SiglipSettings(Settings):
    name: Literal["siglip"] = "siglip"
    weights: str = SIGLIP
    """A Hugging Face repository, or a folder that holds its `model.safetensors` and `spiece.model`."""
    exact_text: bool = False
    """Compute every padding position of a text, which takes three times as long."""

    @property
    def origin(self) -> Published:
        return Published(self.weights, usual=SIGLIP, part="backbone")
