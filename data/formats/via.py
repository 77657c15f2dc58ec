"""The VGG Image Annotator's files: the projects and the JSON and CSV exports of versions 1, 2 and 3.

- The class is the first filled attribute whose name starts with `class`, `label`, `category`, `object`, `name` or
  `type`, or else the first of any name.
- Polygons and polylines are masks. Photos with no region are left out and counted.
"""

import csv
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.text_files import TextLines, validate
from deixis.data.boxes import Point, ellipse_corners
from deixis.data.dataset import Origin, Problem
from deixis.data.formats.base import NO_AREA, CandidateFile, Kind, Search, counted
from deixis.data.formats.shapes import Shape, add_objects, present, unwritten
from deixis.data.formats.tabular import read_rows
from deixis.data.reading.annotations import Annotations, RawPhoto

TITLE = "VIA"
KIND: Kind = "boxes"

_CLASS_ATTRIBUTES = ("class", "label", "category", "object", "name", "type")
_NO_VALUE = ("", "unknown", "not_defined", "undefined")
_VIA_3_SHAPES = {
    1: ("point",),
    2: ("rect", "x", "y", "width", "height"),
    3: ("circle", "cx", "cy", "r"),
    4: ("ellipse", "cx", "cy", "rx", "ry"),
    5: ("line",),
    6: ("polyline",),
    7: ("polygon",),
    8: ("extreme rectangle",),
    9: ("extreme circle",),
}
"""By number: the name, and what the coordinates are called if they are not a list of points."""
_VIA_3_HEADER = "# CSV_HEADER = metadata_id,file_list"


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
    file_attributes: Any = None

    def listed(self) -> list[_Region]:
        return list(self.regions.values()) if isinstance(self.regions, dict) else self.regions


def recognise(file: CandidateFile) -> bool:
    """JSON whose entries have a `filename` and `regions`, a project, or a table with one of VIA's headers."""
    if file.suffix == ".csv":
        return "region_shape_attributes" in file.head or _VIA_3_HEADER in file.head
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
    except (LookupError, TypeError, ValueError, csv.Error) as error:
        raise DeixisError(f"{path} is not as VIA writes it ({error!r}). Export it again, as JSON.") from error
    listed = validate(content, dict[str, _Entry], path, "a VIA file").values()
    entries = [entry for entry in listed if entry.regions]
    annotations = Annotations(path, suspected=())
    attribute = _class_attribute([region for entry in entries for region in entry.listed()], annotations)
    locate = search.photo_finder([entry.filename for entry in entries], path, annotations)
    for entry in entries:
        raw = RawPhoto(entry.filename, locate(entry.filename), split=search.split_of_file(path), name=entry.filename)
        raw.native = unwritten("via", present(tags=entry.file_attributes), search)
        add_objects(raw, _shapes(entry, attribute, annotations), None, "via", search)
        annotations.photos.append(raw)
    if untouched := len(listed) - len(entries):
        annotations.notes_on_unlabelled.append(f"Left out, having no region: {counted(untouched, 'photo')}.")
    return annotations


def _shapes(entry: _Entry, attribute: str, annotations: Annotations) -> Iterator[Shape]:
    for place, region in enumerate(entry.listed(), 1):
        where, kind = f"{annotations.path}, {entry.filename}, region {place}", region.shape_attributes.name.strip()
        if outline := _outline(kind, region.shape_attributes):
            others = (_value(region, name).lower() for name in region.region_attributes if name != attribute)
            extras = present(attributes=set(others).difference(_NO_VALUE), rotations=region.shape_attributes.theta)
            parts = [outline] if kind in ("polygon", "polyline") else []
            yield Shape(_value(region, attribute), outline, Origin.of(where, annotations.path), parts, extras=extras)
        else:
            annotations.problems.append(Problem(NO_AREA, where, kind))


def _outline(kind: str, shape: _Shape) -> list[Point]:
    points = list(zip(shape.all_points_x, shape.all_points_y, strict=False))
    match kind:
        case "rect":
            return [(shape.x, shape.y), (shape.x + shape.width, shape.y + shape.height)]
        case "circle" | "ellipse":
            radii = shape.r or shape.rx, shape.r or shape.ry
            return ellipse_corners((shape.cx, shape.cy), *radii, math.degrees(shape.theta))
        case "extreme circle" if len(points) == 3:
            return _circle_through(points)
        case "polygon" | "polyline" | "extreme rectangle" if len(points) > 2:  # People outline objects with polylines.
            return points
    return []


def _circle_through(points: Sequence[Point]) -> list[Point]:
    """The corners of the box around the circle through three points. Points on one line have none."""
    first, second, third = (complex(*point) for point in points)
    one, other = second - first, third - first
    if not (twice_area := (one.conjugate() * other).imag):
        return []
    to_centre = (abs(one) ** 2 * other - abs(other) ** 2 * one) / (2j * twice_area)
    centre = first + to_centre
    return ellipse_corners((centre.real, centre.imag), abs(to_centre), abs(to_centre))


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
    lines = list(TextLines(path))
    if any(line.startswith(_VIA_3_HEADER) for line in lines):
        return _project_in_table(lines)
    columns = {"filename": (), "regionshapeattributes": (), "regionattributes": ()}
    regions: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for _, cells in read_rows(path, columns, {}):
        shape, attributes = (json.loads(cells[name] or "{}") for name in list(columns)[1:])
        regions[cells["filename"]] += [{"shape_attributes": shape, "region_attributes": attributes}] if shape else []
    return {name: {"filename": name, "regions": listed} for name, listed in regions.items()}


def _project_in_table(lines: Sequence[str]) -> dict[str, Any]:
    """VIA 3's CSV export, as the project that it came from. Its header and attributes are in comments."""
    project: dict[str, Any] = {"project": {}, "attribute": {}, "file": {}, "view": {}, "metadata": {}}
    for line in lines:
        if line.startswith("# ATTRIBUTE = "):
            project["attribute"] = json.loads(line.partition("=")[2])
    rows = csv.reader(line for line in lines if line.strip() and not line.startswith("#"))
    for key, files, _, _, coordinates, values, *_ in rows:
        name = json.loads(files)[0]
        project["file"][name], project["view"][name] = {"fname": name}, {"fid_list": [name]}
        project["metadata"][key] = {"vid": name, "xy": json.loads(coordinates), "av": json.loads(values)}
    return project


def _from_via_3(project: dict[str, Any]) -> dict[str, Any]:
    entries = {str(key): {"filename": file["fname"], "regions": []} for key, file in project["file"].items()}
    for region in project["metadata"].values():
        entry = entries[str(project["view"][str(region["vid"])]["fid_list"][0])]
        attributes = {}
        for key, value in region["av"].items():
            attribute = project["attribute"][key]
            first_ticked = str(value).partition(",")[0]
            attributes[attribute["aname"]] = attribute.get("options", {}).get(first_ticked, value)
        if not region["xy"]:
            entry["file_attributes"] = attributes
            continue
        kind, *numbers = region["xy"]
        name, *keys = _VIA_3_SHAPES.get(kind, (f"shape {kind}",))
        points = {"all_points_x": numbers[::2], "all_points_y": numbers[1::2]}
        shape = {"name": name, **(dict(zip(keys, numbers, strict=False)) or points)}
        entry["regions"].append({"shape_attributes": shape, "region_attributes": attributes})
    return entries
