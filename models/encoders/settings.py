"""Which encoder a recipe uses: a CNN, or an image-text encoder."""

from pathlib import Path
from typing import Literal, NamedTuple

from deixis.core.settings import Settings, UserPath
from deixis.models.pretrained import Network, PretrainedSettings

FINE_TUNED_WEIGHTS = "backbone.weights.h5"


class Architecture(NamedTuple):
    """What is known of a CNN before it is loaded."""

    feature_size: int
    origin: str
    licence: str


ARCHITECTURES = {
    "resnet18": Architecture(512, "timm/resnet18.a1_in1k", "Apache-2.0"),
    "resnet50": Architecture(2048, "timm/resnet50.a1_in1k", "Apache-2.0"),
    "vgg16": Architecture(4096, "keras.applications.VGG16", "CC-BY-4.0"),
}
TIMM_VGG16 = Architecture(4096, "timm/vgg16.tv_in1k", "BSD-3-Clause")


class BackboneSettings(Settings):
    """The CNN that sees each photo and crop."""

    name: Literal["resnet18", "resnet50", "vgg16"] = "resnet18"
    """A CNN, pretrained on ImageNet."""
    weights: UserPath | None = None
    """A Keras `.weights.h5` file to use instead of the published ImageNet weights."""
    vgg_from: Literal["keras", "timm"] = "keras"
    """Whose VGG-16: Keras's copy of the authors', or torchvision's from the hub. Heads suit only the one they knew."""

    @property
    def architecture(self) -> Architecture:
        is_timms = (self.name, self.vgg_from, self.weights) == ("vgg16", "timm", None)
        return TIMM_VGG16 if is_timms else ARCHITECTURES[self.name]

    @property
    def own_weights(self) -> Path | None:
        return self.weights

    @property
    def licences(self) -> dict[str, str]:
        return {self.architecture.origin: self.architecture.licence}


ENCODERS = {
    "siglip": Network(
        "deixis.models.encoders.siglip:Siglip", "google/siglip-base-patch16-224", "Apache-2.0", ("spiece.model",)
    )
}
"""The image-text encoders. Each is an `image_text.Towers`."""
MINILM = Network(
    "deixis.models.encoders.minilm:MiniLm", "sentence-transformers/all-MiniLM-L6-v2", "Apache-2.0", ("vocab.txt",)
)
"""The text encoder that the parser was trained on."""

Window = tuple[float, float, float, float]
"""A part of a photo or box: x, y, width and height in shares of it."""
ALL_OF_IT: Window = (0.0, 0.0, 1.0, 1.0)


class ImageTextSettings(PretrainedSettings):
    """The frozen image-text encoder."""

    table = ENCODERS
    part = "backbone"

    exact_text: bool = False
    """Compute every padding position of a text, which takes three times as long."""

    @property
    def is_usual(self) -> bool:
        """Whether it is the network that the default models' heads were trained on."""
        return self.origin == ImageTextSettings().origin
