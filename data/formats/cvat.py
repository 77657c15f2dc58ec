"""CVAT for images 1.1: one XML file for a task, a job or a project.

- Subsets are splits. A photo with no shapes has nothing in it. Tracks are not read.
- Grouped polygons or painted masks with one label are one object, with one mask.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_PHOTO_PIXELS
from deixis.core.text_files import read_xml
from deixis.data.annotations import Annotations, RawPhoto
from deixis.data.boxes import Point, bounds, ellipse_corners, rotated_corners
from deixis.data.dataset import Origin, Problem
from deixis.data.formats.base import NO_AREA, Candidate, Kind, Search, number_in
from deixis.data.masks import Patch, mask_of
from deixis.data.splits import split_in_name

TITLE = "CVAT"
KIND: Kind = "boxes"


def recognise(file: Candidate) -> bool:
    """XML whose root is `annotations`."""
    return file.xml_root == "annotations"


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """Each file's photos, with a box for each object. Grouped polygons or masks of one label are one object."""
    return (_read_file(path, search) for path in files)


def _read_file(path: Path, search: Search) -> Annotations:
    root = read_xml(path)
    if not (images := root.findall("image")):
        raise DeixisError(f"{path} lists no photos, as CVAT's files for video don't. Export it as 'CVAT for images'.")
    annotations = Annotations(path, suspected=())
    labels = (each.findtext("name", "").strip() for each in root.iterfind("meta//labels/label"))
    annotations.class_ids = {name: number for number, name in enumerate(dict.fromkeys(labels))}
    names = [image.get("name", "") for image in images]
    locate = search.photo_finder([*names, *map(_in_subset, images)], path, annotations)
    for name, image in zip(names, images, strict=True):
        split = split_in_name(image.get("subset", "")) or search.split_of_file(path)
        size = [round(number_in(image.get(side, 0), f"{path}, {name}, {side}")) for side in ("width", "height")]
        raw = RawPhoto(name, locate(_in_subset(image)), (size[0], size[1]) if min(size) > 0 else None, split=split)
        objects: dict[tuple[str, int | str], list[Point]] = defaultdict(list)
        origins: dict[object, Origin] = {}
        parts = defaultdict(list)
        for place, shape in enumerate(image, 1):
            where, label = f"{path}, {name}, shape {place}", shape.get("label", "")
            if points := _outline(shape, where):
                group = shape.get("group_id", "0") if shape.tag in ("polygon", "mask") else "0"
                key = label, place if group == "0" else group
                objects[key] += points
                origins.setdefault(key, Origin.of(where, path))
                parts[key].append(_mask_part(shape, points, where) if search.keeps_masks else None)
            elif shape.tag != "tag":
                annotations.problems.append(Problem(NO_AREA, where, f"{shape.tag} {label!r}"))
        for key, points in objects.items():
            raw.add_box(bounds(points), key[0], origins[key], mask_of(parts[key], raw.declared_size))
        annotations.photos.append(raw)
    return annotations


def _in_subset(image: Element) -> str:
    """A project's export keeps each subset's photos in a folder of its name."""
    return "/".join(filter(None, (image.get("subset"), image.get("name"))))


def _mask_part(shape: Element, outline: list[Point], where: str) -> list[Point] | Patch | None:
    """A `mask` has the lengths of its box's runs, row by row, starting off the object."""
    if shape.tag != "mask":
        return outline if shape.tag == "polygon" else None
    left, top, width, height = map(round, bounds(outline))
    runs = [round(number_in(each, f"{where}, rle")) for each in shape.get("rle", "").split(",")]
    if min(runs) < 0 or not sum(runs) == width * height <= MAX_PHOTO_PIXELS:
        raise DeixisError(f"{where}: rle doesn't fill the mask's width and height. Export it again.")
    return Patch(left, top, np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width))


def _outline(shape: Element, where: str) -> list[Point]:
    def numbers(*names: str) -> list[float]:
        return [number_in(shape.get(name, ""), f"{where}, {name}") for name in names]

    degrees = number_in(shape.get("rotation", 0), f"{where}, rotation")
    match shape.tag:
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            centre = (left + right) / 2, (top + bottom) / 2
            return rotated_corners(bounds([(left, top), (right, bottom)]), degrees, centre)
        case "ellipse":
            x, y, x_radius, y_radius = numbers("cx", "cy", "rx", "ry")
            return ellipse_corners((x, y), x_radius, y_radius, degrees)
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return [(left, top), (left + width, top + height)]
        case "polygon":
            pairs = (pair.partition(",") for pair in shape.get("points", "").split(";") if pair)
            return [(number_in(x, where), number_in(y, where)) for x, _, y in pairs]
    return []
