"""The ways in which a training photo is shown to the backbone. Each costs a pass, so they are few, and are cached."""

import zlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np

from deixis.data.dataset import Photo

PIXELS = 12
PIXEL_CHANNELS = 3 * PIXELS**2
"""A cell's last channels are its own picture, `PIXELS` square, since the backbone is vague about where edges are."""
CLOSE_UP = 24
"""Cells along the side of an augmented view. One costs a third of a whole photo, and is centred on an object."""
_OCTAVES = 1.0
"""The most by which a view's scale differs from the plain view's."""
_UNTURNED_VIEWS = 4
"""Most photos have a right way up, so only photos that get many views get turned ones."""


class BoxedPhoto(NamedTuple):
    """A photo's size and boxes, as arrays."""

    size: tuple[int, int]
    """Height and width in pixels."""
    boxes: np.ndarray
    """float32 [N, 4]: x, y, width and height in pixels, inside the photo."""
    class_ids: np.ndarray
    """int32 [N], from 0."""

    @classmethod
    def of(cls, photo: Photo, classes: Sequence[str]) -> "BoxedPhoto":
        """Without any box whose class is not among `classes`."""
        ids = {label: number for number, label in enumerate(classes)}
        known = [region for region in photo.regions if region.category in ids]
        boxes = np.array([region.box for region in known], np.float32).reshape(-1, 4)
        return cls((photo.height, photo.width), boxes, np.array([ids[region.category] for region in known], np.int32))


@dataclass(frozen=True)
class View:
    """By default the plain view: the whole photo as it is, which is what a served model sees."""

    part: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 1.0)
    """x, y, width and height in shares of the photo."""
    cells: tuple[int, int] | None = None
    """The rows and columns that the part is scaled to. None for the plain view."""
    flips: tuple[bool, bool] = (False, False)
    """Left to right, and top to bottom."""
    is_transposed: bool = False
    """After the flips."""
    gains: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Of red, green and blue."""
    saturation: float = 1.0
    gamma: float = 1.0

    @property
    def identity(self) -> list[Any]:
        """What tells this view from a photo's others in a cache."""
        return list(astuple(self))

    def place(self, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """xywh boxes [N, 4] in pixels of a photo of `size` (height, width), in shares of this view. Not clipped."""
        shares = np.asarray(boxes, np.float32).reshape(-1, 2, 2) / size[::-1]
        starts, extents = (shares[:, 0] - self.part[:2]) / self.part[2:], shares[:, 1] / self.part[2:]
        placed = np.concatenate([np.where(self.flips, 1 - starts - extents, starts), extents], 1, dtype=np.float32)
        return placed[:, [1, 0, 3, 2]] if self.is_transposed else placed


PLAIN = View()


def cell_counts(features: np.ndarray) -> np.ndarray:
    """Columns, rows, columns and rows: what takes an xywh box from shares of a view to cells of its `features`."""
    return np.tile(features.shape[1::-1], 2).astype(np.float32)


def close_up(photo: BoxedPhoto, number: int, grid: int, may_turn: bool) -> View:
    """A photo's augmented view number `number`, from 0. The photo must have a box.

    It depends on no other photo, so the cache still holds it when photos or views are added.
    """
    random = np.random.default_rng([zlib.crc32(np.round(photo.boxes).astype("<i4").tobytes()), number])
    size = np.array(photo.size[::-1], float)
    rarity = 1 / (photo.class_ids[:, None] == photo.class_ids).sum(1)
    focus = photo.boxes[random.choice(len(rarity), p=rarity / rarity.sum())].astype(float)
    cell = np.sqrt(size.prod()) / grid * 2 ** random.triangular(-_OCTAVES, 0, _OCTAVES)
    cell = max(cell, focus[2:].max() / CLOSE_UP)
    cells = np.clip(np.round(size / cell), 1, CLOSE_UP)
    extent = np.minimum(cells * cell, size)
    slack = np.maximum(extent - focus[2:], 0)
    start = np.clip(focus[:2] - slack * random.uniform(0.15, 0.85, 2), 0, size - extent)
    is_turned = may_turn and number >= _UNTURNED_VIEWS
    upside_down, is_transposed = (random.random(2) < 0.5 * is_turned).tolist()
    gains = 2 ** (random.uniform(-0.4, 0.3) + random.uniform(-0.12, 0.12, 3))
    return View(
        part=tuple(np.round([*start / size, *extent / size], 6).tolist()),
        cells=(int(cells[1]), int(cells[0])),
        flips=(number % 3 != 1, upside_down),  # More often than not, since the plain view never is.
        is_transposed=is_transposed,
        gains=tuple(gains.round(3).tolist()),
        saturation=round(random.uniform(0.5, 1.4), 3),
        gamma=round(2 ** random.uniform(-0.4, 0.4), 3),
    )
