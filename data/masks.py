"""Objects' masks, in COCO's forms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_masks


@dataclass(frozen=True)
class Rle:
    """A mask as COCO's compressed run lengths, which pycocotools reads."""

    size: tuple[int, int]
    """The photo's height and width."""
    counts: str

    def decode(self) -> NDArray[np.bool_]:
        """[height, width], true on the object."""
        return np.ascontiguousarray(coco_masks.decode({"size": self.size, "counts": self.counts}), bool)
