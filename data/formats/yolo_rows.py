"""YOLO's rows: a class's number, then a box, a box with keypoints, or a polygon, then a confidence and a track id.

The last two are optional, and nothing in a row marks its parts. Six numbers may be a triangle, a box with a keypoint,
or a tracked box. So the rows of a data set are looked at together.
"""

import math
import re
from collections.abc import Iterable, Sequence
from statistics import mean
from typing import NamedTuple

import numpy as np
from more_itertools import chunked, flatten

from deixis.core.errors import DeixisError
from deixis.data.boxes import Point, bounds, from_centre
from deixis.data.dataset import Native, Origin, Photo, Problem, Region
from deixis.data.formats.base import NO_AREA, points_now
from deixis.data.formats.shapes import present
from deixis.data.masks import mask_of, polygons_in
from deixis.data.reading.annotations import Annotations, RawPhoto

FORMAT = "yolo"
"""Of the `Native` records, which the readers of label files and of NDJSON both make."""

_MOST_COMPARED = 200
"""Rows. So many show how a data set lays them out."""
_ENOUGH_ROWS = 5
"""A polygon may by chance look like a box with keypoints in it, but not so many in a row."""


class RowLayout(NamedTuple):
    """What a data set's rows mean where they have more than five numbers."""

    keypoint_size: int = 0
    """How many numbers each keypoint has: 2, or 3 with its visibility. With 0, long rows are polygons."""
    is_tracked: bool = False
    """Whether a last number of 0 or 1 is a track id, and not the y of a point on the photo's edge."""


class LabelRow(NamedTuple):
    """A row's parts, with each number as it was written."""

    number: int
    box: Sequence[str] = ()
    keypoints: Sequence[Sequence[str]] = ()
    polygon: Sequence[str] = ()
    rest: Sequence[str] = ()
    """A confidence, a track id, or both."""

    def __str__(self) -> str:
        return " ".join([str(self.number), *self.box, *flatten(self.keypoints), *self.polygon, *self.rest])


def cells_in(line: str) -> list[str]:
    """A class's number and the numbers after it, or nothing if the line is no row."""
    row = line.partition("#")[0].strip()
    # Commas are decimal marks where something else parts the numbers.
    given = row.replace(";", " ").split() if re.search(r"[\s;]", row) else row.rstrip(",").split(",")
    cells = [cell.rstrip(",").replace(",", ".") for cell in given]
    try:
        number, *_ = map(float, cells)
    except ValueError:
        return []
    return cells if number >= 0 and number.is_integer() else []


def layout_of(rows: Iterable[tuple[Origin, Sequence[str]]], keypoint_size: int | None, is_declared: bool) -> RowLayout:
    """From rows of cells. `is_declared` says that a `data.yaml` gave no `kpt_shape`, which settles a doubt."""
    long = [(origin, cells[1:]) for origin, cells in rows if len(cells) > 6]
    if keypoint_size or not long:
        return RowLayout(keypoint_size or 0)
    compared = long[:: math.ceil(len(long) / _MOST_COMPARED)]
    values = [[float(cell) for cell in cells] for _, cells in compared]
    is_tracked = _is_tracked([cells for _, cells in long if len(cells) % 2 == 0])
    if all(map(_has_visibilities, values)) and (any(2 in each[6::3] for each in values) or _are_poses(values, 3)):
        return RowLayout(3)
    untracked = [each[:-2] if is_tracked and len(each) % 2 == 0 else each for each in values]
    for size, candidates in ((3, values), (2, untracked)):
        if not _are_poses(candidates, size) or all(map(_is_oriented_box, values)):
            continue
        # Read as a polygon, a pose has the box's size for its second corner, which lies anywhere.
        has_stray_corners = mean(not _is_near(each[2:4], each, 0) for each in values) > 0.5
        if mean(map(_crosses_itself, untracked)) > 0.5 or (has_stray_corners and len(values) >= _ENOUGH_ROWS):
            return RowLayout(size)
        if has_stray_corners and not is_declared:
            raise DeixisError(
                f"{', '.join(compared[0][0])} may be a polygon, or a box with keypoints. Put a data.yaml above the "
                f"labels, with the classes' `names`, and for keypoints `kpt_shape: [{(len(values[0]) - 4) // size}, "
                f"{size}]`."
            )
    return RowLayout(0, is_tracked)


def _is_tracked(rows: Sequence[Sequence[str]]) -> bool:
    """Of rows that would be whole polygons without a confidence and a track id."""
    values = [[float(cell) for cell in cells] for cells in rows]
    if any(_is_surely_id(each[-1]) for each in values):
        return True
    if not rows or any(cells[-1] not in ("0", "1") for cells in rows):
        return False
    # The ids are all 0 or 1, unless these are outlines that end on an edge, as those of roads do.
    if all(len(each) == 6 for each in values):
        return all(map(_fits_as_box, values))
    return len(rows) > 2 and any(all(abs(y - each[-1]) > 0.1 for y in each[1:-2:2]) for each in values)


def _is_surely_id(number: float) -> bool:
    """Whether it is a whole number that no fraction can be. Trackers give -1 to an object that has no track yet."""
    return number.is_integer() and number not in (0, 1)


def _has_visibilities(values: Sequence[float]) -> bool:
    return len(values) > 6 and set(values[6::3]) <= {0, 1, 2}


def _are_poses(rows: Sequence[Sequence[float]], size: int) -> bool:
    """Whether the rows could be boxes in the photo, with the same number of keypoints, nearly all in or by the box."""
    shortest = min(map(len, rows))
    count = (shortest - 4) // size
    if count < 1 or max(map(len, rows)) > shortest + 1 or mean(map(_fits_as_box, rows)) < 0.9:
        return False
    points = ((each[at : at + 2], each) for each in rows for at in range(4, 4 + count * size, size))
    return mean(max(point) <= 0 or _is_near(point, each, 0.15) for point, each in points) >= 0.9


def _fits_as_box(values: Sequence[float]) -> bool:
    return min(values[2:4]) > 0 and all(abs(values[axis] - 0.5) + values[axis + 2] / 2 < 0.52 for axis in (0, 1))


def _is_near(point: Sequence[float], box: Sequence[float], margin: float) -> bool:
    """`box` is a centre and a size, and `margin` a share of that size."""
    return all(abs(point[axis] - box[axis]) <= box[axis + 2] * (0.5 + margin) for axis in (0, 1))


def _is_oriented_box(values: Sequence[float]) -> bool:
    """Its diagonals have one midpoint."""
    return 8 <= len(values) <= 10 and all(
        abs(values[axis] + values[axis + 4] - values[axis + 2] - values[axis + 6]) < 0.005 for axis in (0, 1)
    )


def _crosses_itself(values: Sequence[float]) -> bool:
    """Whether two edges of the polygon cross, which an object's outline hardly does."""
    starts = np.array([complex(x, y) for x, y in zip(values[::2], values[1::2], strict=False)])
    ends = np.roll(starts, -1)
    sides = [((points - starts[:, None]) * (ends - starts).conj()[:, None]).imag for points in (starts, ends)]
    straddles = sides[0] * sides[1] < -1e-12  # [edge, other edge]: the other's ends lie on both sides of the edge.
    return bool((straddles & straddles.T).any())


def parse_row(cells: Sequence[str], layout: RowLayout) -> LabelRow:
    """Divides a row's cells into its parts."""
    number, values, size = int(float(cells[0])), cells[1:], layout.keypoint_size
    if not size and len(values) > 9 and "2" in values[6::3] and _has_visibilities(list(map(float, values))):
        size = 3  # A pose among polygons.
    last = float(cells[-1])
    has_id = len(values) > 5 and (_is_surely_id(last) or (layout.is_tracked and last.is_integer()))
    # After points of two numbers, a confidence or an id alone makes the count odd, and both together don't.
    pairs_end = len(values) - (len(values) % 2 or 2 * has_id)
    if len(values) < 4:
        return LabelRow(number, rest=values)
    if pairs_end > 4 and not size:
        return LabelRow(number, polygon=values[:pairs_end], rest=values[pairs_end:])
    end = len(values) - (len(values) - 4) % 3 if size == 3 else pairs_end
    return LabelRow(number, values[:4], list(chunked(values[4:end], size or 2)), rest=values[end:])


def add_row(
    raw: RawPhoto, row: LabelRow, category: str, origin: Origin, annotations: Annotations, for_writing: bool
) -> None:
    """Gives the photo the row's object, in fractions."""
    where, polygon = ", ".join(origin), _points(row.polygon)
    if not (polygon or row.box):  # Ultralytics writes such a row for a mask with no outline.
        annotations.problems.append(Problem(NO_AREA, where, str(row)))
        return
    box = bounds(polygon) if polygon else from_centre(*map(float, row.box))
    if max(box) > 2:
        raise DeixisError(
            f"{where} has numbers over 1, which look like pixels or percent. "
            "Give the centre, width and height as fractions of the photo."
        )
    rest = list(map(float, row.rest))
    if rest and not (0 <= rest[0] <= 1 or (rest[0] >= -1 and rest[0].is_integer())):
        raise DeixisError(
            f"{where} has {row.rest[0]} after its shape, which is no confidence or track id. "
            "If it is an angle, give the turned box's four corners instead."
        )
    has_id = len(rest) > 1 or any(map(str.isdecimal, row.rest)) or any(each > 1 for each in rest)
    extras = present(keypoints=row.keypoints, confidences=len(rest) > has_id, track_ids=has_id)
    native = Native(FORMAT, row, extras, detail=str(row) if extras else "") if for_writing else None
    raw.full_scale = 1
    raw.add_box(box, category, origin, mask_of([polygon], None) if polygon and for_writing else "", native)


def row_of(region: Region, photo: Photo, number: int, blank: LabelRow) -> LabelRow:
    """The row to write. A new object gets the parts that `blank` has: a polygon, or keypoints that nobody placed."""
    row: LabelRow = (region.native.record if region.native else blank)._replace(number=number)
    outlines = [] if row.keypoints else polygons_in(region.mask)
    if region.is_as_read and (row.polygon or len(outlines) != 1):
        return row
    if len(outlines) == 1 or row.polygon:
        outline = outlines[0] if len(outlines) == 1 else region.box.corners
        return row._replace(box=(), polygon=_fractions(outline, photo))
    box = _fractions([region.box.centre, (region.box.width, region.box.height)], photo)
    return row._replace(box=box, keypoints=[_moved(each, region, photo) for each in row.keypoints])


def _moved(keypoint: Sequence[str], region: Region, photo: Photo) -> Sequence[str]:
    x, y = float(keypoint[0]), float(keypoint[1])
    if max(x, y) <= 0:  # It was never placed.
        return keypoint
    return [*_fractions(points_now([(x * photo.width, y * photo.height)], region, photo), photo), *keypoint[2:]]


def _points(cells: Sequence[str]) -> list[Point]:
    return [(float(x), float(y)) for x, y in chunked(cells, 2)]


def _fractions(points: Sequence[Point], photo: Photo) -> list[str]:
    return [f"{number:.7f}" for number in np.divide(points, (photo.width, photo.height)).clip(0, 1).flat]
