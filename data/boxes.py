"""Boxes as x, y, width and height in pixels: overlap, clipping, checks and EXIF turns."""

import cmath
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_BOXES
from deixis.data.dataset import Box, Photo

Point = tuple[float, float]
Convention = Literal["fractions", "corners", "percent", "centres"]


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


def bounds(points: Iterable[Point]) -> Box:
    """The smallest box that holds the points, of which there is at least one."""
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), min(ys), round(max(xs) - min(xs), 9), round(max(ys) - min(ys), 9))


def from_centre(x: float, y: float, width: float, height: float) -> Box:
    """The box with this centre and size."""
    return Box(x - width / 2, y - height / 2, width, height)


def rotated_corners(box: Box, degrees: float, about: Point | None = None) -> list[Point]:
    """A box's corners once it is turned clockwise about a point, or else about its centre."""
    turn, pivot = cmath.rect(1, math.radians(degrees)), complex(*(about or box.centre))
    turned = (pivot + (complex(*corner) - pivot) * turn for corner in box.corners)
    return [(round(each.real, 9), round(each.imag, 9)) for each in turned]


def unturned(box: Box, degrees: float) -> Box | None:
    """The box that just fills `box` once it is turned about its centre, or None if no box at that angle can."""
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    if math.isclose(cos, sin):
        return None
    width = (box.width * cos - box.height * sin) / (cos**2 - sin**2)
    height = (box.height * cos - box.width * sin) / (cos**2 - sin**2)
    centred = from_centre(*box.centre, width, height)
    return centred if min(width, height) > 0 else None


def ellipse_corners(centre: Point, x_radius: float, y_radius: float, degrees: float = 0) -> list[Point]:
    """The top left and bottom right of the box around an ellipse that is turned about its centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = math.hypot(x_radius * cos, y_radius * sin), math.hypot(x_radius * sin, y_radius * cos)
    return [(centre[0] - across, centre[1] - down), (centre[0] + across, centre[1] + down)]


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
    """Tells whether boxes that were read as pixels from the top left, taken together, look like something else."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, Box] = {}
        self._confined: dict[Box, float] = {}
        """Of a few boxes within the first hundred pixels: how many times that area their photo has."""

    def add(self, box: Box, width: int, height: int) -> None:
        """`width` and `height` are its photo's."""
        right, bottom = box.x + box.width, box.y + box.height
        signs = {
            "box": True,
            "fraction": _is_fraction(box, width, height),
            "fits as corners": box.x < box.width <= width + 1 and box.y < box.height <= height + 1,
            "overhang": right > 1.05 * width or bottom > 1.05 * height,
            "past the edge": right > width + 2 or bottom > height + 2,
            "off as centres": box.width / 2 > min(box.x, width - box.x) + 1.5
            or box.height / 2 > min(box.y, height - box.y) + 1.5,
            "over 100": max(*box, *box.centre) > 101,
            "over 50": max(right, bottom) > 50,
            "over 90": min(right, bottom) > 70 and max(right, bottom) > 90,
            "decimal": any(number * 2 % 1 for number in box),
        }
        for sign in filter(signs.get, signs):
            self._counts[sign] += 1
            self._first.setdefault(sign, box)
        if len(self._confined) < 20:
            self._confined[box] = max(width / 100, 1) * max(height / 100, 1)

    def refuse_others(self, where: str, suspected: Sequence[Convention] = ("fractions", "corners")) -> None:
        """Raises DeixisError if the boxes look like one of `suspected`, and says how a table declares that."""
        counts, is_table = self._counts, "percent" in suspected or "centres" in suspected

        def refuse(sign: str, look: str, mend: str, declaration: str) -> None:
            mend = f"{declaration} Or: {mend[0].lower()}{mend[1:]}" if is_table else mend
            raise DeixisError(f"{where}: boxes such as {format_box(self._first[sign])} {look}. {mend}")

        if "fractions" in suspected and self._share("fraction") > 0.5:
            mend = "Multiply them by its size, to give left, top, width and height in pixels."
            refuse("fraction", "look like fractions of the photo", mend, "Add (fraction) to each box column's name.")
        # Corners nearly all make sense as corners, and read as sizes many of them run well off the photo.
        if "corners" in suspected and self._share("fits as corners") >= 0.9 and self._share("overhang") >= 0.2:
            look = "run off the photo, and look like corners (x1,y1,x2,y2)"
            mend = "Give x, y, width and height: the width is x2 - x1."
            refuse("overhang", look, mend, "Name the columns xmin, ymin, xmax and ymax.")
        # Percent fill the first hundred pixels and never leave them, which would be a long chance in large photos.
        is_varied = (counts["decimal"] and counts["over 50"]) or (counts["over 90"] and len(self._confined) >= 5)
        is_confined = not counts["over 100"] and len(self._confined) > 1 and math.prod(self._confined.values()) > 200
        if "percent" in suspected and is_varied and is_confined:
            look = "all lie in the first 100 pixels of larger photos, and look like percent"
            refuse("box", look, "If they are pixels, add (px).", "Add (%) to each box column's name.")
        # Centres are never within half a box of the left or top, and read as corners they run off the other sides.
        past = counts["past the edge"]
        is_shifted = past >= 5 or (past >= 2 and self._share("past the edge") >= 0.2)
        if "centres" in suspected and is_shifted and counts["off as centres"] <= past / 20:
            look = "run off the photo, and look as if x and y were centres"
            mend = "If they are the top left corner, name them left and top."
            refuse("past the edge", look, mend, "Name the columns x (center) and y (center).")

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


def dataset_size(photo: Photo) -> tuple[int, int]:
    """The width and height that the data set's own boxes refer to."""
    return (photo.height, photo.width) if photo.box_orientation > 4 else (photo.width, photo.height)


def turn_box(box: Sequence[float], orientation: int, width: int, height: int) -> Box:
    """Applies an EXIF orientation, 1 to 8. `width` and `height` are the photo's once it is upright."""
    return _flip(_transpose(Box(*box), orientation), orientation, width, height)


def _transpose(box: Box, orientation: int) -> Box:
    return Box(box.y, box.x, box.height, box.width) if orientation > 4 else box


def _flip(box: Box, orientation: int, width: int, height: int) -> Box:
    x = width - box.x - box.width if orientation in (2, 3, 6, 7) else box.x
    y = height - box.y - box.height if orientation in (3, 4, 7, 8) else box.y
    return Box(x, y, box.width, box.height)
