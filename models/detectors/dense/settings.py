"""What a recipe can say about the dense detector."""

from pathlib import Path
from typing import ClassVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from deixis.core.files import read_stored
from deixis.core.limits import MAX_BOXES
from deixis.models.pretrained import Network, PretrainedSettings

DINOV2, DINOV2_BASE = "facebook/dinov2-small", "facebook/dinov2-base"
DESCRIPTION_FILE = "detector.json"
OVERLAP = 4
"""Cells that neighbouring tiles share."""
TRIAL_CROPS = 96
"""Half of `train` and half of `val`: the sample that shows whether a closer look is worth more crops."""
MOST_TRAIN_CROPS, MOST_HELD_OUT_CROPS = 600, 150
"""What a closer look learns from, and what it is judged on."""


class DenseSettings(PretrainedSettings):
    """The detector that is trained. A key that is left empty follows from the data."""

    table: ClassVar = {
        "dense": Network(
            "deixis.models.detectors.dense.labelling:ClassDetector", DINOV2, "Apache-2.0", larger=(DINOV2_BASE,)
        )
    }
    part = "detector"

    may_grow: bool = True
    """With time to spare, the usual `weights` give way to `facebook/dinov2-base`, which answers more slowly."""
    grid: int | None = Field(default=None, ge=4, le=128)
    """A photo is scaled to about `grid` × `grid` cells of 14 pixels, keeping its shape. Time grows with the area."""
    depth: float = Field(default=1, gt=0, le=1, multiple_of=0.25)
    """The share of the backbone's blocks that run."""
    weak_boxes: PositiveInt = 128
    """How many unpromising boxes of a photo are refined, beside the promising ones. They add a little recall."""
    views: NonNegativeFloat | None = None
    """Augmented views of a training photo, on average. Photos of rare classes get more."""
    steps: PositiveInt | None = None
    """How many steps the head trains for."""
    learning_rate: PositiveFloat = 3e-3
    """The head's."""
    max_boxes: int | None = Field(default=None, ge=1, le=MAX_BOXES)
    """Keeps only so many of a photo's boxes, the best. By default it keeps every object."""
    seed: NonNegativeInt = 0
    """The seed of training."""

    def grown_to(self, weights: str) -> "DenseSettings":
        """With the larger backbone, if those `weights` are its own and the recipe left the choice open."""
        has_grown = self.weights == DINOV2 and weights == DINOV2_BASE
        return self.model_copy(update={"weights": weights}) if has_grown else self

    def as_trained(self, folder: Path) -> "DenseSettings":
        """With the backbone of the detector in `folder`."""
        return self.grown_to(read_stored(folder / DESCRIPTION_FILE)["settings"]["weights"])


def longest_tile(grid: int) -> int:
    """In cells. Attention's cost grows with the square of a tile's area, so only large grids are worth cutting."""
    return 56 if grid <= 40 else 36
