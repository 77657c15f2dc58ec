"""CVAT for images 1.1 and CVAT for video 1.1: one XML file for a task, a job or a project.

- Subsets are splits. CVAT lists every photo, so in training one with no shape is unlabelled. Any tag marks it as empty.
- Grouped polygons or painted masks with one label are one object, with one mask. So is a box that is grouped with them.
- A cuboid becomes the box around it. Skeletons are counted and set aside, like points.
- A video's tracks give a box in each frame that shows the object. Frames are found as `frame_000012`, and those in no
  track are left out. Export a project, or a task of photos, as "CVAT for images".
- It is written as a project's export, with a confidence as the attribute `score`. Attributes, tags, rotations and
  tracks that were read are not written again.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_PHOTO_PIXELS
from deixis.core.text_files import read_xml
from deixis.data.boxes import Point, bounds, ellipse_corners, rotated_corners
from deixis.data.dataset import Origin, Problem
from deixis.data.formats.base import NO_AREA, CandidateFile, Capacity, Kind, Search, number_in
from deixis.data.formats.cvat_writing import place, write
from deixis.data.formats.shapes import Shape, add_objects, painted_corners, present, unwritten
from deixis.data.masks import Patch
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.splitting.splits import split_in_name

__all__ = ["CAPACITY", "KIND", "TITLE", "place", "read", "recognise", "write"]

TITLE = "CVAT"
KIND: Kind = "boxes"
CAPACITY = Capacity(masks="one polygon each", confidences=True)

_NO_GROUP = "0"


def recognise(file: CandidateFile) -> bool:
    """XML whose root is `annotations`."""
    return file.xml_root == "annotations"


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """Each file's photos, with a box for each object."""
    return (_read_file(path, search) for path in files)


def _read_file(path: Path, search: Search) -> Annotations:
    root = read_xml(path)
    annotations = Annotations(path, suspected=())
    images = _images(root, annotations)
    labels = (each.findtext("name", "").strip() for each in root.iterfind("meta//labels/label"))
    annotations.class_ids = {name: number for number, name in enumerate(dict.fromkeys(labels))}
    names = [image.get("name", "") for image in images]
    locate = search.photo_finder([*names, *map(_in_subset, images)], path, annotations)
    for name, image in zip(names, images, strict=True):
        where = f"{path}, {name}"
        split = split_in_name(image.get("subset", "")) or search.split_of_file(path)
        width, height = (round(number_in(image.get(side, 0), f"{where}, {side}")) for side in ("width", "height"))
        size = (width, height) if min(width, height) > 0 else None
        raw = RawPhoto(name, locate(_in_subset(image)), size, split=split, name=name)
        raw.native = unwritten("cvat", present(tags=image.findall("tag")), search)
        add_objects(raw, _shapes(image, where, annotations), size, "cvat", search)
        annotations.photos.append(raw)
        annotations.unlabelled += [] if len(image) else [raw.path]
    return annotations


def _images(root: Element, annotations: Annotations) -> list[Element]:
    """The file's `image` elements, with the tracks' shapes moved into them. A video's are made from its tracks."""
    images = root.findall("image")
    by_frame = {image.get("id"): image for image in images}
    # Only a single video's frames have names that follow from their numbers.
    is_video = not images and root.findtext("meta/*/mode") != "annotation" and root.find("meta/project") is None
    size = {side: root.findtext(f"meta//original_size/{side}", "0") for side in ("width", "height")}
    for track in root.iterfind("track"):
        for shape in track.iterfind("*[@frame]"):
            frame, where = shape.get("frame", ""), f"{annotations.path}, track {track.get('id')}"
            if is_video and frame not in by_frame and shape.get("outside") != "1":
                number = round(number_in(frame, f"{where}, frame"))
                images.append(by_frame.setdefault(frame, Element("image", size, name=f"frame_{number:06d}")))
            shape.attrib = track.attrib | shape.attrib | {"track_id": track.get("id", "")}
            if frame in by_frame:
                by_frame[frame].append(shape)
            elif shape.get("outside") != "1":
                annotations.problems.append(Problem("boxes of unlisted photos", where, f"frame {frame}"))
    if not images:
        raise DeixisError(f"{annotations.path} names no photos. Export it as 'CVAT for images'.")
    return images


def _in_subset(image: Element) -> str:
    """A project's export keeps each subset's photos in a folder of its name."""
    return "/".join(filter(None, (image.get("subset"), image.get("name"))))


def _shapes(image: Element, photo: str, annotations: Annotations) -> Iterator[Shape]:
    """People also group boxes to relate objects, so a box joins a group only as the one box of its outlines."""
    boxes = Counter((each.get("label"), each.get("group_id")) for each in image.iterfind("box"))
    outlined = {(each.get("label"), each.get("group_id")) for each in image if each.tag in ("polygon", "mask")}
    for number, element in enumerate(image, 1):
        where, label, group = f"{photo}, shape {number}", element.get("label", ""), element.get("group_id")
        if element.tag == "tag" or element.get("outside") == "1":
            continue
        degrees = number_in(element.get("rotation", 0), f"{where}, rotation")
        patch = _patch(element, where) if element.tag == "mask" else None
        if not (outline := painted_corners(patch) if patch else _outline(element, degrees, where)):
            annotations.problems.append(Problem(NO_AREA, where, f"{element.tag} {label!r}"))
            continue
        is_part = element.tag in ("polygon", "mask")
        joins = is_part or (element.tag == "box" and (label, group) in outlined and boxes[label, group] == 1)
        yield Shape(
            label,
            outline,
            Origin.of(where, annotations.path),
            [patch or outline] if is_part else [],
            group if joins and group != _NO_GROUP else None,
            present(
                attributes=element.findall("attribute") or element.get("occluded") == "1",
                rotations=degrees,
                tracks=element.get("track_id"),
            ),
        )


def _patch(element: Element, where: str) -> Patch:
    """A `mask` has the lengths of its canvas's runs, row by row, starting off the object."""
    names = ("left", "top", "width", "height")
    left, top, width, height = (round(number_in(element.get(name, ""), f"{where}, {name}")) for name in names)
    runs = [round(number_in(each, f"{where}, rle")) for each in element.get("rle", "").split(",")]
    if min(*runs, width, height) < 0 or not sum(runs) == width * height <= MAX_PHOTO_PIXELS:
        raise DeixisError(f"{where}: rle doesn't fill the mask's width and height. Export it again.")
    return Patch(left, top, np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width))


def _outline(element: Element, degrees: float, where: str) -> list[Point]:
    def numbers(*names: str) -> list[float]:
        return [number_in(element.get(name, ""), f"{where}, {name}") for name in names]

    match element.tag:
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            return rotated_corners(bounds([(left, top), (right, bottom)]), degrees)
        case "ellipse":
            x, y, x_radius, y_radius = numbers("cx", "cy", "rx", "ry")
            return ellipse_corners((x, y), x_radius, y_radius, degrees)
        case "cuboid":
            corners = [corner + face for face in "12" for corner in ("tl", "bl", "tr", "br")]
            return [(x, y) for x, y in (numbers(f"x{corner}", f"y{corner}") for corner in corners)]
        case "polygon":
            pairs = (pair.partition(",") for pair in element.get("points", "").split(";") if pair)
            return [(number_in(x, where), number_in(y, where)) for x, _, y in pairs]
    return []
