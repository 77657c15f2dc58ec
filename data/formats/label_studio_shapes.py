"""Label Studio's regions as shapes in percent of the photo: rectangles, ellipses, polygons, vectors and masks."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_PHOTO_PIXELS
from deixis.core.text_files import validate
from deixis.data.boxes import Point, ellipse_corners, rotated_corners
from deixis.data.dataset import Box, Id, Origin, Problem
from deixis.data.formats.base import NO_AREA
from deixis.data.formats.shapes import Shape, painted_corners, patch_in_png, present
from deixis.data.masks import Patch, Size
from deixis.data.reading.annotations import Annotations

_ANSWERS = ("choices", "taxonomy", "text", "rating", "number", "datetime", "selected", "ranker")
"""What the controls that draw nothing put in a result."""
_CURVE_STEPS = 32
"""Straight pieces for one Bézier curve, which stay within a thousandth of its length from it."""


@dataclass
class DrawnResult:
    """What one control says about one region, or about the whole task."""

    id: Id | None = None
    type: str = ""
    value: dict[str, Any] = field(default_factory=dict)
    to_name: str = ""
    item_index: int | None = None
    """Which photo of a list it is on."""
    original_width: float | None = None
    original_height: float | None = None

    @property
    def geometry(self) -> dict[str, Any]:
        """Its value without labels and answers. It is empty if nothing was drawn."""
        return {key: value for key, value in self.value.items() if not (key.endswith("labels") or key in _ANSWERS)}

    @property
    def size(self) -> Size:
        return round(self.original_width or 0), round(self.original_height or 0)


@dataclass
class _Handle:
    x: float
    y: float


@dataclass
class _Vertex(_Handle):
    isBezier: bool = False
    controlPoint1: _Handle | None = None
    """Shapes the curve that arrives here, as `controlPoint2` does the one that leaves."""
    controlPoint2: _Handle | None = None


@dataclass
class _Geometry:
    x: float = 0
    y: float = 0
    width: float | None = None
    height: float = 0
    radiusX: float | None = None
    radiusY: float = 0
    rotation: float | None = 0
    points: list[Point] | None = None
    vertices: list[_Vertex] | None = None
    closed: bool = False
    rle: list[Annotated[int, Field(ge=0, le=255)]] | None = None
    imageDataURL: str | None = None


def shapes_in(results: Sequence[DrawnResult], task: str, annotations: Annotations) -> Iterator[Shape]:
    """Of one photo. A region has a result for each control that was used on it, all with one id."""
    regions: dict[Id, list[DrawnResult]] = {}
    for place, result in enumerate(results):
        regions.setdefault(place if result.id is None else f"id {result.id}", []).append(result)
    for members in regions.values():
        if not (drawn := next((each for each in members if each.geometry), None)):
            continue
        where = f"{task}, region {drawn.id}"
        origin = Origin.of(where, annotations.path)
        shape = validate(drawn.geometry, _Geometry, annotations.path, f"as Label Studio writes it, in {origin.place}")
        outline, part = _outline(shape, drawn, where)
        if outline:
            labels = _labels(members)
            answers = [answer for each in members for key, answer in each.value.items() if key not in each.geometry]
            has_more = len(labels) > 1 or sum(map(bool, answers)) > len(labels)
            extras = present(attributes=has_more, rotations=shape.rotation)
            yield Shape(next(iter(labels), ""), outline, origin, [part], extras=extras)
        else:
            is_known = drawn.geometry.keys() & {"x", "points", "vertices", "rle", "imageDataURL"}
            kind = NO_AREA if is_known else "shapes of a kind that is not read"
            annotations.problems.append(Problem(kind, where, drawn.type or ", ".join(drawn.geometry)))


def _labels(results: Sequence[DrawnResult]) -> list[str]:
    """The region's labels, then its choices, then the last words of its paths in a taxonomy."""
    values = [pair for result in results for pair in result.value.items() if isinstance(pair[1], list)]
    kinds = ("labels", "choices", "taxonomy")
    found = (each for kind in kinds for key, listed in values if key.endswith(kind) for each in listed)
    return [str(each[-1] if each and isinstance(each, list) else each) for each in found]


def _outline(shape: _Geometry, result: DrawnResult, where: str) -> tuple[list[Point], list[Point] | Patch | None]:
    """The outline, which is empty if the shape has no area, and its part of a mask."""
    if shape.rle or shape.imageDataURL:
        if shape.rle:
            patch = Patch(0, 0, _brush_pixels(bytes(shape.rle), result.size, where))
        else:
            patch = patch_in_png(shape.imageDataURL or "", 0, 0, where)
        height, width = patch.pixels.shape
        return [(100 * x / width, 100 * y / height) for x, y in painted_corners(patch)], patch
    if polygon := _flattened(shape.vertices) if shape.vertices and shape.closed else shape.points:
        return polygon if len(polygon) > 2 else [], polygon
    if shape.rotation and not all(result.size):
        raise DeixisError(f"{where} is rotated, but has no original_width and original_height. Add them.")
    # An angle is true only in pixels, since a percent across and a percent down differ.
    aspect = result.size[0] / result.size[1] if shape.rotation else 1
    start, degrees, corners = (shape.x * aspect, shape.y), shape.rotation or 0, []
    if shape.radiusX is not None:
        corners = ellipse_corners(start, shape.radiusX * aspect, shape.radiusY, degrees)
    elif shape.width is not None and shape.height:  # A rectangle turns about its top left corner.
        corners = rotated_corners(Box(*start, shape.width * aspect, shape.height), degrees, start)
    return [(x / aspect, y) for x, y in corners], None


def _flattened(vertices: Sequence[_Vertex]) -> list[Point]:
    """A closed path as a polygon."""
    points: list[Point] = []
    for start, end in pairwise([*vertices, vertices[0]]):
        leaving, arriving = start.isBezier and start.controlPoint2, end.isBezier and end.controlPoint1
        controls = np.array([(each.x, each.y) for each in (start, leaving or start, arriving or end, end)])
        t = np.linspace(0, 1, _CURVE_STEPS if leaving or arriving else 1, endpoint=False)[:, None]
        weights = np.hstack([(1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3])
        points += [(x, y) for x, y in (weights @ controls).tolist()]
    return points


def _brush_pixels(packed: bytes, size: Size, where: str) -> np.ndarray:
    """Unpacks a brush's RGBA canvas, and gives [height, width], true where it is not transparent.

    The bits hold the number of values, the width of a value, and four widths that a run's length may have. Each run
    then says whether it repeats one value, which width its length has, that length, and its value or values.
    """
    bits = io.StringIO("".join(f"{byte:08b}" for byte in packed))

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    values = bytearray()
    try:
        total, value_bits, length_bits = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
        if not 0 < total == 4 * size[0] * size[1] <= 4 * MAX_PHOTO_PIXELS:
            raise ValueError(total)
        while len(values) < total:
            repeats, length = take(1), take(length_bits[take(2)]) + 1
            values += bytes([take(value_bits)]) * length if repeats else bytes(take(value_bits) for _ in range(length))
    except ValueError as error:
        raise DeixisError(f"{where}: rle doesn't fill original_width and original_height. Export it again.") from error
    return np.frombuffer(values, np.uint8)[3:total:4].reshape(size[::-1]) > 0
