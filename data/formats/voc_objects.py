"""The `object` elements of Pascal VOC, with what CVAT, roLabelImg, Roboflow and MIT's LabelMe add to them."""

import copy
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element, SubElement

from deixis.core.errors import DeixisError
from deixis.data.boxes import Point, bounds, from_centre, rotated_corners, to_dataset_frame, unturned
from deixis.data.dataset import Box, Native, Photo, Region
from deixis.data.formats.base import number_in, points_now
from deixis.data.formats.shapes import present

FORMAT = "voc"

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_CENTRE_AND_SIZE = ("cx", "cy", "w", "h")
_SHAPE_TAGS = ("name", "type", "bndbox", "robndbox", "polygon", "part", "attributes")
_NOTHING = ("", "0", "0.0", "false", "unspecified")


def text_of(element: Element, path: str) -> str:
    """The text of a child, in any namespace, or nothing if there is none."""
    return element.findtext("/".join(f"{{*}}{step}" for step in path.split("/")), "").strip()


def set_texts(parent: Element, **children: object) -> None:
    """Gives these children their text, and adds those that are not there."""
    for tag, value in children.items():
        child_of(parent, tag).text = str(value)


def child_of(parent: Element, tag: str) -> Element:
    """The first with this tag, which is added if there is none."""
    return found if (found := parent.find(f"{{*}}{tag}")) is not None else SubElement(parent, tag)


def outline_of(element: Element, where: str) -> list[Point]:
    """The corners of its box, once that is turned, or else of its polygon. There are none if it has neither."""
    if not (shape := _shape(element, where)):
        return polygon_of(element, where)
    box, degrees = shape
    corners = rotated_corners(box, degrees)
    return [(round(x, 3), round(y, 3)) for x, y in corners] if degrees else corners  # Angles have only six decimals.


def polygon_of(element: Element, where: str) -> list[Point]:
    """As Roboflow or MIT's LabelMe writes one."""
    polygon = element.find("{*}polygon")
    pairs = () if polygon is None else _coordinates(polygon)
    return [(number_in(x.text or "", f"{where}, x"), number_in(y.text or "", f"{where}, y")) for x, y in pairs]


def native_of(element: Element, where: str) -> Native:
    """The element, with the names of what it holds besides a class, an upright box and a polygon."""
    others = [child for child in element if _tag(child) not in _SHAPE_TAGS]
    values = [value for name, value in _attributes(element).items() if name != "rotation"]
    texts = (text for each in (*others, *values) for text in each.itertext())
    extras = present(
        rotations=(shape := _shape(element, where)) and shape[1] % 360,
        parts=element.findall("{*}part"),
        attributes=any(text.strip().lower() not in _NOTHING for text in texts),
    )
    return Native(FORMAT, element, extras, detail=" ".join(" ".join(element.itertext()).split()) if extras else "")


def object_of(region: Region, photo: Photo) -> Element:
    """The element to write: the region's own, with what a person changed in it, or else a new one."""
    box = to_dataset_frame(region.box, photo)
    if not region.native:
        set_texts(element := Element("object"), name=region.category, pose="Unspecified", truncated=0, difficult=0)
        set_texts(SubElement(element, "bndbox"), **_whole_corners(box))
        return element
    element = copy.deepcopy(region.native.record)
    if text_of(element, "name") != region.category:
        set_texts(element, name=region.category)
    if not region.is_as_read:
        _move(element, region, photo)
    return element


def _move(element: Element, region: Region, photo: Photo) -> None:
    """Parts, points and polygons follow the box. A turned box keeps its angle if it can fill the new box at that."""
    shape, box = _shape(element, ""), to_dataset_frame(region.box, photo)
    for x, y in _coordinates(element):
        with suppress(DeixisError):  # What is no number is no place either.
            (point,) = points_now([(number_in(x.text or "", ""), number_in(y.text or "", ""))], region, photo)
            x.text, y.text = map(_as_text, point)
    if not shape:
        return
    old, degrees = shape
    assert region.native is not None
    assert region.native.box is not None
    if degrees and all(map(math.isclose, region.box[2:], region.native.box[2:])):
        (centre,) = points_now([old.centre], region, photo)
        turned: Box | None = from_centre(*centre, old.width, old.height)
    else:
        turned = unturned(box, degrees)
    new = turned or box
    if (rotated := element.find("{*}robndbox")) is not None:
        numbers = (*new.centre, new.width, new.height)
        set_texts(rotated, **dict(zip(_CENTRE_AND_SIZE, map(_as_text, numbers), strict=True)))
        angle = child_of(rotated, "angle")
    else:
        set_texts(child_of(element, "bndbox"), **dict(zip(_CORNERS, map(_as_text, new.xyxy), strict=True)))
        angle = _attributes(element).get("rotation", Element("value"))
    if not turned:
        angle.text = "0"


def _shape(element: Element, where: str) -> tuple[Box, float] | None:
    """Its box before any turn, and how many degrees that is turned clockwise about its centre."""

    def numbers(parent: Element, tags: tuple[str, ...]) -> list[float]:
        return [number_in(text_of(parent, tag), f"{where}, {tag}") for tag in tags]

    if (rotated := element.find("{*}robndbox")) is not None:
        radians = number_in(text_of(rotated, "angle") or 0, f"{where}, angle")
        return from_centre(*numbers(rotated, _CENTRE_AND_SIZE)), math.degrees(radians)
    if (box := element.find("{*}bndbox")) is None:
        return None
    left, top, right, bottom = numbers(box, _CORNERS)
    degrees = 0.0
    with suppress(KeyError, DeixisError):  # A user's own attribute of this name may hold words.
        degrees = number_in(_attributes(element)["rotation"].text or "", where)
    return bounds([(left, top), (right, bottom)]), degrees


def _attributes(element: Element) -> dict[str, Element]:
    """The `value` of each of CVAT's attributes, by name."""
    listed = element.iterfind("{*}attributes/{*}attribute")
    return {text_of(each, "name"): value for each in listed if (value := each.find("{*}value")) is not None}


def _coordinates(element: Element) -> Iterator[tuple[Element, Element]]:
    """The pairs of elements in and below it that make a point: `xmin` and `ymin`, `x` and `y`, or `x1` and `y1`."""
    for parent in element.iter():
        children = {_tag(child): child for child in parent}
        for tag, child in children.items():
            if re.fullmatch(r"x(min|max|\d*)", tag) and f"y{tag[1:]}" in children:
                yield child, children[f"y{tag[1:]}"]


def _whole_corners(box: Box) -> dict[str, int]:
    """Many of VOC's tools insist on whole pixels. A box keeps at least one."""
    left, top, right, bottom = box.xyxy
    starts = [min(round(start), math.ceil(end) - 1) for start, end in ((left, right), (top, bottom))]
    ends = [max(round(end), start + 1) for start, end in zip(starts, (right, bottom), strict=True)]
    return dict(zip(_CORNERS, (*starts, *ends), strict=True))


def _as_text(number: float) -> str:
    return f"{round(number, 3):.10g}"


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
