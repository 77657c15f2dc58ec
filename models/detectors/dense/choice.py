"""What is settled after the detector is trained: the words for its classes, whose boxes it labels, and how."""

from dataclasses import asdict, dataclass
from pathlib import Path

from deixis.core.files import read_stored, write_stored
from deixis.data.language.class_names import ClassName
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import ImageTextSettings

CHOICE_FILE = "classes.json"
WEIGHTS_FILE = "detector.safetensors"
HELD_OUT_FILE = "held_out_detector.safetensors"
"""The detector as it was before it learnt from the photos that were held out to score it, if it went on to."""
LEAST_CONFIDENCE = 0.02
"""Weaker boxes are dropped."""
CONFIDENT = 0.4
"""From here a box is shown and described. With calibrated chances, F1 peaks at half of its own value."""


@dataclass(frozen=True)
class Choice:
    """What a trained detector is published with. It is stored beside the weights."""

    names: tuple[ClassName, ...]
    """In the order of the detector's classes."""
    stock: DetectorSettings | None = None
    """The stock detector, if its boxes were the better ones on `val`."""
    closer_look: ImageTextSettings | None = None
    """The encoder of the `CropProbe`, if crops named the boxes of `val` better."""

    def write(self, folder: Path) -> None:
        stock = self.stock.model_dump() if self.stock else None
        closer_look = self.closer_look.model_dump() if self.closer_look else None
        names = list(map(asdict, self.names))
        write_stored(folder / CHOICE_FILE, {"names": names, "stock": stock, "closer_look": closer_look})

    @classmethod
    def read(cls, folder: Path) -> "Choice":
        stored = read_stored(folder / CHOICE_FILE)
        stock = DetectorSettings(**stored["stock"]) if stored["stock"] else None
        closer_look = ImageTextSettings(**stored["closer_look"]) if stored.get("closer_look") else None
        return cls(tuple(map(ClassName.from_json, stored["names"])), stock, closer_look)
