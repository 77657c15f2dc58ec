"""LabelMe's JSON files, one for each photo, which X-AnyLabeling writes too.

- Polygons and painted masks are masks. Shapes with one label and `group_id` are one object. `__ignore__` and
  `_background_` are none.
- A photo embedded as `imageData` is used if it is not there as a file. A photo with no JSON file is left out and
  counted.
"""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, is_file
from deixis.core.text_files import read_json, validate
from deixis.data.annotations import Annotations, RawPhoto
from deixis.data.archives import cached_photo
from deixis.data.boxes import Point, bounds, ellipse_corners
from deixis.data.dataset import Id, Origin, Problem
from deixis.data.formats import per_photo
from deixis.data.formats.base import NO_AREA, Candidate, Kind, Search
from deixis.data.masks import Patch, mask_of
from deixis.data.photos import open_photo, probe_content

TITLE = "LabelMe"
KIND: Kind = "boxes"

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_NOT_OBJECTS = ("__ignore__", "_background_")


@dataclass
class _Shape:
    label: str | int
    points: list[Point]
    shape_type: str | None = None
    group_id: Id | None = None
    mask: str | None = None
    """A PNG file in base64, of what lies between the two points."""


@dataclass
class _File:
    shapes: list[_Shape]
    imagePath: str | None = None
    imageData: str | None = None
    imageWidth: int | None = None
    imageHeight: int | None = None


def recognise(file: Candidate) -> bool:
    """JSON with `shapes`, or with the embedded photo that may come before them."""
    return file.suffix == ".json" and bool(re.search(r'"(shapes|imageData)"\s*:', file.head))


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each file's photo, with a box for each object. Shapes with one label and `group_id` are one object."""

    def read_file(path: Path, annotations: Annotations) -> RawPhoto:
        content = validate(read_json(path), _File, path, "a LabelMe file")
        raw = _photo(path, content, search)
        if content.imageWidth and content.imageHeight:
            raw.declared_size = content.imageWidth, content.imageHeight
        objects: dict[tuple[str, Id | None, int | None], list[Point]] = defaultdict(list)
        origins: dict[object, Origin] = {}
        parts = defaultdict(list)
        for place, shape in enumerate(content.shapes):
            where, label = f"{path}, shapes[{place}]", str(shape.label)
            if shape.shape_type in _WITHOUT_AREA or len(shape.points) < 2:
                annotations.problems.append(Problem(NO_AREA, where, f"{shape.shape_type} {label!r}"))
            elif label in _NOT_OBJECTS:
                annotations.problems.append(Problem("shapes marked as no object", where, label))
            else:
                key = label, shape.group_id, place if shape.group_id is None else None
                objects[key] += _outline(shape)
                origins.setdefault(key, Origin.of(where, path))
                parts[key].append(_mask_part(shape, where) if search.keeps_masks else None)
        for key, points in objects.items():
            raw.add_box(bounds(points), key[0], origins[key], mask_of(parts[key], raw.declared_size))
        return raw

    annotations = per_photo.read_each(files, search, read_file)
    per_photo.note_left_out(annotations, search)
    return [annotations]


def _outline(shape: _Shape) -> list[Point]:
    if shape.shape_type != "circle":
        return shape.points
    radius = math.dist(*shape.points[:2])
    return ellipse_corners(shape.points[0], radius, radius)


def _mask_part(shape: _Shape, where: str) -> list[Point] | Patch | None:
    if not shape.mask:
        return shape.points if shape.shape_type in (None, "polygon") else None
    try:
        content = base64.b64decode(shape.mask)
    except ValueError as error:
        raise DeixisError(f"{where}: mask is not base64. Save the file again in LabelMe.") from error
    probe_content(content, f"{where}: its mask")
    with open_photo(content) as image:
        left, top, *_ = bounds(shape.points)
        return Patch(int(left), int(top), np.asarray(image.convert("L")) > 0)


def _photo(path: Path, content: _File, search: Search) -> RawPhoto:
    """The file that it names, as LabelMe would open it; else one found by name; else the embedded one."""
    written = (content.imagePath or "").replace("\\", "/")
    named = absolute(path.parent / written)
    if not search.photo_folder and named.stem == path.stem and is_file(named):
        return RawPhoto(search.name_of(named), named)
    raw = per_photo.photo_of(path, search, written)
    if content.imageData and not (raw.path.stem == path.stem and is_file(raw.path)):
        try:
            embedded = base64.b64decode(content.imageData.rpartition(",")[2])
        except ValueError as error:
            raise DeixisError(f"{path}: imageData is not base64. Put the photo beside the file.") from error
        name = path.stem + (PureWindowsPath(written).suffix or ".jpg")
        return RawPhoto(search.name_of(path.with_name(name)), cached_photo(embedded, name))
    return raw
