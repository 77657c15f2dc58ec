"""LabelMe's JSON files, one for each photo, which X-AnyLabeling writes too.

- Polygons and painted masks are masks. Shapes with one label and `group_id` are one object. `__ignore__` and
  `_background_` are none.
- A photo embedded as `imageData` is used if it is not there as a file. A photo with no JSON file is left out and
  counted.
"""

import base64
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, is_file
from deixis.core.text_files import read_json, validate
from deixis.data.boxes import Point, bounds, ellipse_corners
from deixis.data.dataset import Id, Origin, Problem
from deixis.data.formats import per_photo
from deixis.data.formats.base import NO_AREA, CandidateFile, Kind, Search
from deixis.data.formats.shapes import Shape, add_objects, painted_corners, patch_in_png, present, unwritten
from deixis.data.masks import Patch
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.reading.archives import cached_photo

TITLE = "LabelMe"
KIND: Kind = "boxes"

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_POLYGONS = (None, "polygon", "quadrilateral")
_ROTATED = ("rotation", "oriented_rectangle")
_NOT_OBJECTS = ("__ignore__", "_background_")


@dataclass
class _Shape:
    label: str | int
    points: list[Point]
    shape_type: str | None = None
    group_id: Id | None = None
    mask: str | None = None
    """A PNG file in base64, of what lies between the two points."""
    flags: dict[str, Any] | None = None
    attributes: Any = None
    description: Any = None
    difficult: Any = None


@dataclass
class _File:
    shapes: list[_Shape]
    imagePath: str | None = None
    imageData: str | None = None
    imageWidth: int | None = None
    imageHeight: int | None = None
    flags: dict[str, Any] | None = None


def recognise(file: CandidateFile) -> bool:
    """JSON with `shapes`, or with the embedded photo that may come before them."""
    return file.suffix == ".json" and bool(re.search(r'"(shapes|imageData)"\s*:', file.head))


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each file's photo, with a box for each object. Shapes with one label and `group_id` are one object."""

    def read_file(path: Path, annotations: Annotations) -> RawPhoto:
        content = validate(read_json(path), _File, path, "a LabelMe file")
        raw = _photo(path, content, search)
        width, height = content.imageWidth or 0, content.imageHeight or 0
        raw.declared_size = (width, height) if min(width, height) > 0 else None  # X-AnyLabeling gives -1 for unknown.
        raw.native = unwritten("labelme", present(tags=any((content.flags or {}).values())), search)
        add_objects(raw, _shapes(content, path, annotations), raw.declared_size, "labelme", search)
        return raw

    annotations = per_photo.read_each(files, search, read_file)
    per_photo.note_left_out(annotations, search)
    return [annotations]


def _shapes(content: _File, path: Path, annotations: Annotations) -> Iterator[Shape]:
    for place, shape in enumerate(content.shapes):
        where, label = f"{path}, shapes[{place}]", str(shape.label)
        outline, mask_part = _geometry(shape, where)
        if not outline:
            annotations.problems.append(Problem(NO_AREA, where, f"{shape.shape_type} {label!r}"))
        elif label in _NOT_OBJECTS:
            annotations.problems.append(Problem("shapes marked as no object", where, label))
        else:
            attributes = [*(shape.flags or {}).values(), shape.attributes, shape.description, shape.difficult]
            extras = present(attributes=any(attributes), rotations=shape.shape_type in _ROTATED)
            yield Shape(label, outline, Origin.of(where, path), [mask_part], shape.group_id, extras)


def _geometry(shape: _Shape, where: str) -> tuple[list[Point], list[Point] | Patch | None]:
    """Its outline, which is empty if it has no area, and its part of a mask."""
    if shape.shape_type in _WITHOUT_AREA or len(shape.points) < (3 if shape.shape_type == "polygon" else 2):
        return [], None
    if shape.mask:
        left, top, *_ = bounds(shape.points)
        patch = patch_in_png(shape.mask, int(left), int(top), where)
        return painted_corners(patch), patch
    if shape.shape_type == "circle":
        radius = math.dist(*shape.points[:2])
        return ellipse_corners(shape.points[0], radius, radius), None
    return shape.points, shape.points if shape.shape_type in _POLYGONS else None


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
