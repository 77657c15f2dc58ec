"""Boxes as x, y, width and height in pixels: overlap, clipping, checks and EXIF turns."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_BOXES
from deixis.data.dataset import Box, Photo


def iou(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Intersection over union of boxes [N, 4] and [M, 4], as [N, M]. Empty boxes overlap nothing."""
    first = np.asarray(a, np.float64).reshape(-1, 1, 4)
    second = np.asarray(b, np.float64).reshape(1, -1, 4)
    start = np.maximum(first[..., :2], second[..., :2])
    stop = np.minimum(first[..., :2] + first[..., 2:], second[..., :2] + second[..., 2:])
    shared = np.maximum(stop - start, 0).prod(-1)
    union = first[..., 2:].prod(-1) + second[..., 2:].prod(-1) - shared
    # Decimal coordinates are inexact in binary, which must not push a true 0.5 under a threshold.
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0).round(11)


def clip_box(box: Sequence[float], width: float, height: float) -> Box | None:
    """The part that is inside the photo, or None if there is none."""
    if not all(map(math.isfinite, box)):
        return None
    x, y = max(0.0, float(box[0])), max(0.0, float(box[1]))
    kept_width = float(min(box[2] + min(box[0], 0), width - x))
    kept_height = float(min(box[3] + min(box[1], 0), height - y))
    return Box(x, y, kept_width, kept_height) if kept_width > 0 and kept_height > 0 else None


def parse_box(text: str) -> Box:
    """Reads `X,Y,W,H`, also with spaces or in brackets."""
    inner = text.strip().strip("[]()")
    try:
        numbers = [float(part) for part in inner.split("," if "," in inner else None)]
    except ValueError:
        numbers = []
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise DeixisError(f"{text!r} is not a box. Give X,Y,WIDTH,HEIGHT in pixels, such as 40,25,120,80.")
    return Box(*numbers)


def format_box(box: Iterable[float]) -> str:
    return ",".join(f"{number:g}" for number in box)


def check_boxes(boxes: Iterable[Sequence[float]], width: int, height: int, where: str) -> list[Box]:
    """Clips the boxes of a query to its photo, and refuses those that cannot be what the user meant."""
    try:
        given = [Box(*map(float, box)) for box in boxes]
    except (TypeError, ValueError):
        raise DeixisError(f"{where}: give a list of boxes, each four numbers: x, y, width, height.") from None
    if len(given) > MAX_BOXES:
        raise DeixisError(f"{where}: {len(given)} boxes are more than the limit of {MAX_BOXES}. Give fewer.")
    for box in given:
        if _is_fraction(box, width, height):
            refuse_other_conventions([box], [(width, height)], where)
    refuse_other_conventions(given, [(width, height)] * len(given), where)
    kept = []
    for box in given:
        if (inside := clip_box(box, width, height)) is None:
            raise DeixisError(
                f"{where}: the box {format_box(box)} covers nothing of the {width}x{height} photo. "
                "Give x, y, width and height in pixels."
            )
        kept.append(inside)
    return kept


class Conventions:
    """Tells whether boxes, taken together, look like fractions or corners."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, Box] = {}

    def add(self, box: Box, width: int, height: int) -> None:
        """`width` and `height` are its photo's."""
        signs = {
            "box": True,
            "fraction": _is_fraction(box, width, height),
            "fits as corners": box.x < box.width <= width + 1 and box.y < box.height <= height + 1,
            "overhang": box.x + box.width > 1.05 * width or box.y + box.height > 1.05 * height,
        }
        for sign in filter(signs.get, signs):
            self._counts[sign] += 1
            self._first.setdefault(sign, box)

    def refuse_others(self, where: str) -> None:
        if self._share("fraction") > 0.5:
            raise DeixisError(
                f"{where}: boxes such as {format_box(self._first['fraction'])} look like fractions of the "
                "photo. Multiply them by its size, to give left, top, width and height in pixels."
            )
        # Corners nearly all make sense as corners, and read as sizes many of them run well off the photo.
        if self._share("fits as corners") >= 0.9 and self._share("overhang") >= 0.2:
            raise DeixisError(
                f"{where}: boxes such as {format_box(self._first['overhang'])} run off the photo, and look "
                "like corners (x1,y1,x2,y2). Give x, y, width and height: the width is x2 - x1."
            )

    def _share(self, sign: str) -> float:
        return self._counts[sign] / max(self._counts["box"], 1)


def refuse_other_conventions(boxes: Sequence[Box], sizes: Sequence[tuple[int, int]], where: str) -> None:
    """`sizes` are those of the boxes' photos."""
    conventions = Conventions()
    for box, size in zip(boxes, sizes, strict=True):
        conventions.add(box, *size)
    conventions.refuse_others(where)


def _is_fraction(box: Box, width: int, height: int) -> bool:
    return all(abs(each) <= 1.05 for each in box) and min(box[2:]) > 0 and min(width, height) > 1


def to_viewer_frame(box: Sequence[float], photo: Photo) -> Box:
    """Takes a box as the data set's files give it to the photo as a viewer shows it."""
    return turn_box(box, photo.box_orientation, photo.width, photo.height)


def to_dataset_frame(box: Sequence[float], photo: Photo) -> Box:
    """The inverse of `to_viewer_frame`, for result files that go with the data set's own."""
    flipped = _flip(Box(*box), photo.box_orientation, photo.width, photo.height)
    return _transpose(flipped, photo.box_orientation)


def turn_box(box: Sequence[float], orientation: int, width: int, height: int) -> Box:
    """Applies an EXIF orientation, 1 to 8. `width` and `height` are the photo's once it is upright."""
    return _flip(_transpose(Box(*box), orientation), orientation, width, height)


def _transpose(box: Box, orientation: int) -> Box:
    return Box(box.y, box.x, box.height, box.width) if orientation > 4 else box


def _flip(box: Box, orientation: int, width: int, height: int) -> Box:
    x = width - box.x - box.width if orientation in (2, 3, 6, 7) else box.x
    y = height - box.y - box.height if orientation in (3, 4, 7, 8) else box.y
    return Box(x, y, box.width, box.height)
