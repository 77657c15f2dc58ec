"""The VGG Image Annotator's files: the JSON and CSV exports and the projects of versions 1 and 2, and 3's projects.

- The class is the first filled attribute whose name starts with `class`, `label`, `category`, `object`, `name` or
  `type`, or else the first of any name.
- Polygons and polylines are masks. Photos with no region are left out and counted.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.text_files import validate
from deixis.data.annotations import Annotations, RawPhoto
from deixis.data.boxes import Point, bounds, ellipse_corners
from deixis.data.dataset import Origin, Problem
from deixis.data.formats.base import NO_AREA, Candidate, Kind, Search, counted
from deixis.data.masks import mask_of
from deixis.data.tabular import read_rows

TITLE = "VIA"
KIND: Kind = "boxes"

_CLASS_ATTRIBUTES = ("class", "label", "category", "object", "name", "type")
_NO_VALUE = ("", "unknown", "not_defined", "undefined")
_VIA_3_SHAPES = {
    2: ("rect", "x", "y", "width", "height"),
    3: ("circle", "cx", "cy", "r"),
    4: ("ellipse", "cx", "cy", "rx", "ry"),
}


@dataclass
class _Shape:
    name: str = ""
    x: float = 0
    y: float = 0
    width: float = 0
    height: float = 0
    cx: float = 0
    cy: float = 0
    r: float = 0
    rx: float = 0
    ry: float = 0
    theta: float = 0
    all_points_x: list[float] = field(default_factory=list)
    all_points_y: list[float] = field(default_factory=list)


@dataclass
class _Region:
    shape_attributes: _Shape
    region_attributes: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Entry:
    filename: str
    regions: list[_Region] | dict[str, _Region]

    def listed(self) -> list[_Region]:
        return list(self.regions.values()) if isinstance(self.regions, dict) else self.regions


def recognise(file: Candidate) -> bool:
    """JSON whose entries have a `filename` and `regions`, a project, or a table of `region_shape_attributes`."""
    if file.suffix == ".csv":
        return "region_shape_attributes" in file.head
    if not isinstance(content := file.json(), dict):
        return False
    first = next(iter(content.values()), None)
    is_project = "_via_img_metadata" in content or content.keys() >= {"project", "file", "view", "metadata"}
    return is_project or (isinstance(first, dict) and first.keys() >= {"filename", "regions"})


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """The photos that have regions. VIA lists every photo that was added, whether or not anyone looked at it."""
    return (_read_file(path, search) for path in files)


def _read_file(path: Path, search: Search) -> Annotations:
    try:
        content = _from_table(path) if path.suffix.lower() == ".csv" else search.json(path)
        content = _from_via_3(content) if "project" in content else content.get("_via_img_metadata", content)
    except (LookupError, TypeError, ValueError) as error:
        raise DeixisError(f"{path} is not as VIA writes it ({error!r}). Export it again, as JSON.") from error
    listed = validate(content, dict[str, _Entry], path, "a VIA file").values()
    entries = [entry for entry in listed if entry.regions]
    annotations = Annotations(path, suspected=())
    attribute = _class_attribute([region for entry in entries for region in entry.listed()], annotations)
    locate = search.photo_finder([entry.filename for entry in entries], path, annotations)
    for entry in entries:
        raw = RawPhoto(entry.filename, locate(entry.filename), split=search.split_of_file(path))
        for place, region in enumerate(entry.listed(), 1):
            where = f"{path}, {entry.filename}, region {place}"
            if points := _outline(region.shape_attributes):
                mask = mask_of([points], None) if search.keeps_masks else ""  # Other shapes have two points.
                raw.add_box(bounds(points), _value(region, attribute), Origin.of(where, path), mask)
            else:
                annotations.problems.append(Problem(NO_AREA, where, region.shape_attributes.name))
        annotations.photos.append(raw)
    if untouched := len(listed) - len(entries):
        annotations.notes.append(f"Left out, having no region: {counted(untouched, 'photo')}.")
    return annotations


def _outline(shape: _Shape) -> list[Point]:
    match shape.name.strip():
        case "rect":
            return [(shape.x, shape.y), (shape.x + shape.width, shape.y + shape.height)]
        case "circle" | "ellipse":
            radii = shape.r or shape.rx, shape.r or shape.ry
            return ellipse_corners((shape.cx, shape.cy), *radii, math.degrees(shape.theta))
        case "polygon" | "polyline" if len(shape.all_points_x) > 2:  # VIA's users outline objects with both.
            return list(zip(shape.all_points_x, shape.all_points_y, strict=False))
    return []


def _value(region: _Region, attribute: str) -> str:
    """Checkboxes are a map from each option to whether it is ticked."""
    value = region.region_attributes.get(attribute)
    return (
        next(filter(value.get, value), "") if isinstance(value, dict) else "" if value is None else str(value).strip()
    )


def _class_attribute(regions: Sequence[_Region], annotations: Annotations) -> str:
    """VIA has no classes, only attributes that each project names as it likes."""
    names = dict.fromkeys(name for region in regions for name in region.region_attributes)
    filled = [name for name in names if any(_value(region, name).lower() not in _NO_VALUE for region in regions)]
    usual = (name for word in _CLASS_ATTRIBUTES for name in filled if name.lower().startswith(word))
    chosen = next(usual, filled[0] if filled else "")
    if len(filled) > 1:
        annotations.notes.append(
            f"Classes come from the attribute {chosen!r}. To use another of {', '.join(filled)}, rename it to 'class'."
        )
    return chosen


def _from_table(path: Path) -> dict[str, Any]:
    columns = {"filename": (), "regionshapeattributes": (), "regionattributes": ()}
    regions: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for _, cells in read_rows(path, columns, {}):
        shape, attributes = (json.loads(cells[name] or "{}") for name in list(columns)[1:])
        regions[cells["filename"]] += [{"shape_attributes": shape, "region_attributes": attributes}] if shape else []
    return {name: {"filename": name, "regions": listed} for name, listed in regions.items()}


def _from_via_3(project: dict[str, Any]) -> dict[str, Any]:
    entries = {str(key): {"filename": file["fname"], "regions": []} for key, file in project["file"].items()}
    for region in project["metadata"].values():
        if not region["xy"]:
            continue
        kind, *numbers = region["xy"]
        name, *keys = _VIA_3_SHAPES.get(kind, ("polygon",))
        points = {"all_points_x": numbers[::2], "all_points_y": numbers[1::2]}
        attributes = {}
        for key, value in region["av"].items():
            attribute = project["attribute"][key]
            attributes[attribute["aname"]] = attribute.get("options", {}).get(value, value)
        shape = {"name": name, **(dict(zip(keys, numbers, strict=False)) or points)}
        file = str(project["view"][str(region["vid"])]["fid_list"][0])
        entries[file]["regions"].append({"shape_attributes": shape, "region_attributes": attributes})
    return entries
