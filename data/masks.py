"""Objects' masks, in COCO's forms.

A data set's mask is the JSON text of a COCO `segmentation`, polygons or run lengths, in the frame of the data's own
files. As text it passes through untouched, and takes a fraction of the memory.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from more_itertools import chunked, collapse, flatten
from numpy.typing import NDArray
from pycocotools import mask as coco_masks
from pydantic import AfterValidator, Field, FiniteFloat, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from deixis.data.boxes import Point, bounds, turn_box
from deixis.data.dataset import Box

Size = tuple[int, int]
"""Width and height."""


@dataclass(frozen=True)
class Rle:
    """A mask as COCO's compressed run lengths, which pycocotools reads."""

    size: tuple[int, int]
    """The photo's height and width."""
    counts: str

    def decode(self) -> NDArray[np.bool_]:
        """[height, width], true on the object."""
        return np.ascontiguousarray(coco_masks.decode({"size": self.size, "counts": self.counts}), bool)


class Patch(NamedTuple):
    """A part of a photo's mask, as labelling tools store it."""

    left: int
    top: int
    pixels: NDArray[np.bool_]


def as_text(segmentation: Any) -> str:
    return json.dumps(segmentation, separators=(",", ":"))


def mask_of(parts: Sequence[Sequence[Point] | Patch | None], size: Size | None) -> str:
    """Of an object that is drawn as polygons or patches. It has none if one of its parts is another shape, or None."""
    patches = [part for part in parts if isinstance(part, Patch)]
    polygons = [list(flatten(part)) for part in parts if part and not isinstance(part, Patch) and len(part) > 2]
    if len(patches) + len(polygons) < len(parts) or (patches and not size):
        return ""
    if not (patches and size):
        return as_text(polygons)
    width, height = size
    whole = np.zeros((height, width), bool)
    for left, top, pixels in patches:
        rows, columns = np.nonzero(pixels) + np.array([[top], [left]])
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        whole[rows[inside], columns[inside]] = True
    if polygons:
        whole |= coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, height, width))) > 0
    return _encoded(whole)


def polygons_in(mask: str) -> list[list[Point]]:
    """None for run lengths."""
    polygons = json.loads(mask) if mask.startswith("[") else ()
    return [[(x, y) for x, y in chunked(polygon, 2)] for polygon in polygons]


def _paired(numbers: list[float]) -> list[float]:
    if len(numbers) % 2:
        raise ValueError("a point lacks its y")
    return numbers


@dataclass
class _Runs:
    size: tuple[PositiveInt, PositiveInt]
    counts: list[NonNegativeInt] | Annotated[str, Field(pattern="^[0-o]*[0-O]$")]


_FORMS: TypeAdapter[Any] = TypeAdapter(list[Annotated[list[FiniteFloat], AfterValidator(_paired)]] | _Runs)


def is_sound(mask: str, size: Size) -> bool:
    """Whether it is polygons, or run lengths that just cover a photo of `size`."""
    try:
        form = _FORMS.validate_json(mask, strict=True)
    except ValidationError:
        return False
    if isinstance(form, list):
        return True
    runs = _run_lengths(form.counts)
    return form.size == size[::-1] and min(runs, default=0) >= 0 and sum(runs) == size[0] * size[1]


def area_of(mask: str) -> float:
    """In pixels, as COCO's own files give it."""
    if not mask.startswith("["):
        return sum(_run_lengths(json.loads(mask)["counts"])[1::2])
    corners = (np.reshape(polygon, (-1, 2)).T for polygon in polygons_in(mask))
    return float(sum(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in corners))


def box_of(mask: str) -> Box | None:
    """The box around it, or None if it is empty or malformed."""
    with suppress(LookupError, TypeError, ValueError):
        form = json.loads(mask)
        if isinstance(form, list):
            numbers = list(map(float, collapse(form)))
            return bounds(zip(numbers[::2], numbers[1::2], strict=True))
        if is_sound(mask, (form["size"][1], form["size"][0])):
            runs = {"size": form["size"], "counts": _run_lengths(form["counts"])}
            return Box(*coco_masks.toBbox(coco_masks.frPyObjects(runs, *form["size"])).tolist())
    return None


def in_pixels(mask: str, full_scale: float, size: Size) -> str:
    """From polygons in which `full_scale` stands for the photo's whole side. Run lengths are in pixels already."""
    if not mask.startswith("["):
        return mask
    scaled = (np.multiply(polygon, size) / full_scale for polygon in polygons_in(mask))
    return as_text([polygon.round(4).ravel().tolist() for polygon in scaled])


def turn_mask(mask: str, orientation: int, size: Size) -> str:
    """As `turn_box`. `size` is the photo's once it is turned."""
    if not mask or orientation == 1:
        return mask
    if mask.startswith("["):
        turned = ([turn_box((*point, 0, 0), orientation, *size)[:2] for point in each] for each in polygons_in(mask))
        return as_text([[round(number, 6) for number in flatten(polygon)] for polygon in turned])
    pixels = _decoded(mask).T if orientation > 4 else _decoded(mask)
    return _encoded(pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1])


def move_points(points: Iterable[Point], old: Box, new: Box) -> list[Point]:
    """Where the points of an object go when its box is moved or resized from `old` to `new`."""
    across, down = new.width / old.width, new.height / old.height
    return [(round(new.x + (x - old.x) * across, 4), round(new.y + (y - old.y) * down, 4)) for x, y in points]


def move_mask(mask: str, old: Box, new: Box) -> str:
    """As `move_points`, with both boxes in the mask's frame. Run lengths keep their form, packed or listed."""
    if not mask or old == new:
        return mask
    if mask.startswith("["):
        return as_text([list(flatten(move_points(polygon, old, new))) for polygon in polygons_in(mask)])
    pixels = np.pad(_decoded(mask), 1)  # What comes from outside the photo takes this empty border's value.

    def sources(side: int, start: float, length: float, old_start: float, old_length: float) -> NDArray[np.int_]:
        centres = old_start + (np.arange(side - 2) + 0.5 - start) * old_length / length
        return (np.floor(centres).astype(int) + 1).clip(0, side - 1)

    rows = sources(pixels.shape[0], new.y, new.height, old.y, old.height)
    columns = sources(pixels.shape[1], new.x, new.width, old.x, old.width)
    moved = json.loads(_encoded(pixels[np.ix_(rows, columns)]))
    is_listed = isinstance(json.loads(mask)["counts"], list)
    return as_text(moved | {"counts": _run_lengths(moved["counts"])} if is_listed else moved)


def pixels_in(mask: str, box: Box, side: int) -> NDArray[np.bool_]:
    """The part in `box`, stretched to `side` by `side`."""
    if mask.startswith("["):
        polygons = [list(flatten(move_points(each, box, Box(0, 0, side, side)))) for each in polygons_in(mask)]
        shapes = [each for each in polygons if len(each) > 4] or [[0.0] * 6]
        return coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(shapes, side, side))) > 0
    pixels, shares = _decoded(mask), (np.arange(side) + 0.5) / side
    rows, columns = (box.y + shares * box.height).astype(int), (box.x + shares * box.width).astype(int)
    return pixels[np.ix_(rows.clip(0, pixels.shape[0] - 1), columns.clip(0, pixels.shape[1] - 1))]


def in_dataset_frame(mask: Rle, orientation: int) -> str:
    """From the photo as a viewer shows it, by undoing an EXIF turn."""
    return turn_mask(as_text(vars(mask)), {6: 8, 8: 6}.get(orientation, orientation), mask.size)


def _decoded(mask: str) -> NDArray[np.bool_]:
    stored = json.loads(mask)
    runs = _run_lengths(stored["counts"])
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(stored["size"], order="F")


def _encoded(pixels: NDArray[np.bool_]) -> str:
    encoded = coco_masks.encode(np.asfortranarray(pixels, np.uint8))
    return as_text({"size": encoded["size"], "counts": encoded["counts"].decode()})


def _run_lengths(counts: str | list[int]) -> list[int]:
    """pycocotools trusts a file's run lengths with its memory, and shows none, so they are unpacked here."""
    if isinstance(counts, list):
        return counts
    runs: list[int] = []
    value = shift = 0
    for digit in (ord(letter) - 48 for letter in counts):
        value, shift = value | (digit & 31) << shift, shift + 5
        if not digit & 32:
            value -= bool(digit & 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
