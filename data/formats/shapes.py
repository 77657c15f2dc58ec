"""What the labelling tools' readers share: the shapes that people draw, and the objects that they make up."""

import base64
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from deixis.core.errors import DeixisError
from deixis.data.boxes import Point, bounds
from deixis.data.dataset import Native, Origin
from deixis.data.formats.base import Search
from deixis.data.masks import Patch, Size, mask_of
from deixis.data.media.photos import open_photo, probe_content
from deixis.data.reading.annotations import RawPhoto

UNWRITTEN = ...
"""Stands in for a record that no writer gives back."""


class Shape(NamedTuple):
    """What a person drew in a labelling tool."""

    label: str
    outline: Sequence[Point]
    """Points that reach as far as the shape does on every side."""
    origin: Origin
    mask_parts: Sequence[Sequence[Point] | Patch | None] = ()
    """What it adds to its object's mask, as `mask_of` takes it."""
    group: Hashable = None
    """Shapes with one label and group are one object."""
    extras: tuple[str, ...] = ()
    """As in `Native`."""


def add_objects(raw: RawPhoto, shapes: Iterable[Shape], size: Size | None, format: str, search: Search) -> None:
    """Gives the photo a box for each object. Painted masks lie on a canvas of `size`."""
    objects: dict[Hashable, list[Shape]] = defaultdict(list)
    for place, shape in enumerate(shapes):
        objects[place if shape.group is None else (shape.label, shape.group)].append(shape)
    for members in objects.values():
        parts = [part for shape in members for part in shape.mask_parts]
        raw.add_box(
            bounds(point for shape in members for point in shape.outline),
            members[0].label,
            members[0].origin,
            mask_of(parts, size) if parts and search.for_writing else "",
            unwritten(format, (extra for shape in members for extra in shape.extras), search),
        )


def unwritten(format: str, extras: Iterable[str], search: Search) -> Native | None:
    """Where no writer gives a record back: only the names of what it holds, so that their loss can be counted."""
    names = tuple(dict.fromkeys(extras))
    return Native(format, UNWRITTEN, names) if names and search.for_writing else None


def present(**things: object) -> tuple[str, ...]:
    """The names of those that are not empty, zero or false, with spaces for underscores."""
    return tuple(name.replace("_", " ") for name, value in things.items() if value)


def painted_corners(patch: Patch) -> list[Point]:
    """The top left and bottom right of its painted pixels. There are none if all was erased."""
    rows, columns = np.flatnonzero(patch.pixels.any(1)), np.flatnonzero(patch.pixels.any(0))
    if not rows.size:
        return []
    return [
        (patch.left + int(columns[0]), patch.top + int(rows[0])),
        (patch.left + int(columns[-1]) + 1, patch.top + int(rows[-1]) + 1),
    ]


def patch_in_png(encoded: str, left: int, top: int, where: str) -> Patch:
    """From base64 or a data URL. Painted pixels are the opaque ones, or without an alpha channel, those not black."""
    try:
        content = base64.b64decode(encoded.rpartition(",")[2])
    except ValueError as error:
        raise DeixisError(f"{where}: its mask is not base64. Save or export it again.") from error
    probe_content(content, f"{where}: its mask")
    with open_photo(content) as image:
        channel = image.getchannel("A") if "A" in image.getbands() else image.convert("L")
        return Patch(left, top, np.asarray(channel) > 0)
