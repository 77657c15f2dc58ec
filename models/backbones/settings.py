"""Which backbone a recipe uses."""

from pathlib import Path
from typing import Literal, NamedTuple

from deixis.formats.settings import Settings, UserPath

FINE_TUNED_WEIGHTS = "backbone.weights.h5"


class Architecture(NamedTuple):
    feature_size: int
    origin: str
    licence: str


ARCHITECTURES = {
    "resnet18": Architecture(512, "timm/resnet18.a1_in1k", "Apache-2.0"),
    "resnet50": Architecture(2048, "timm/resnet50.a1_in1k", "Apache-2.0"),
    "vgg16": Architecture(4096, "keras.applications.VGG16", "CC-BY-4.0"),
}


class BackboneSettings(Settings):
    name: Literal["resnet18", "resnet50", "vgg16"] = "resnet18"
    weights: UserPath | None = None
    """A Keras `.weights.h5` file to use instead of the published ImageNet weights."""

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.name]

    @property
    def own_weights(self) -> Path | None:
        return self.weights

    @property
    def licences(self) -> dict[str, str]:
        return {self.architecture.origin: self.architecture.licence}
