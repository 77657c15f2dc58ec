"""Writing a data set as CVAT for images 1.1."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from deixis.core.files import write_text
from deixis.data.dataset import Photo, Region
from deixis.data.formats.base import Output, counted, split_name
from deixis.data.masks import polygons_in

_SCORE = {"name": "score", "mutable": "False", "input_type": "number", "default_value": "1", "values": "0\n1\n0.0001"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def place(photo: Photo) -> str:
    """In its subset's folder."""
    return f"images/{split_name(photo)}/{photo.name}"


def write(output: Output) -> None:
    """Writes `annotations.xml`."""
    root, parts = Element("annotations"), output.by_split()
    _with_texts(root, version="1.1")
    project = _with_texts(SubElement(SubElement(root, "meta"), "project"), name=output.info.get("description", ""))
    labels = SubElement(project, "labels")
    tasks = SubElement(_with_texts(project, subsets="\n".join(parts)), "tasks")
    for number, (split, part) in enumerate(parts.items(), 1):
        _with_texts(SubElement(tasks, "task"), id=str(number), name=split, size=str(len(part.photos)), subset=split)
    has_scores = any(each.confidence is not None for photo in output.photos for each in photo.regions)
    for name in output.class_ids:
        attributes = SubElement(_with_texts(SubElement(labels, "label"), name=name, type="any"), "attributes")
        if has_scores:
            _with_texts(SubElement(attributes, "attribute"), **_SCORE)
    for number, photo in enumerate(photo for part in parts.values() for photo in part.photos):
        facts = {"id": number, "name": photo.name, "subset": split_name(photo), "width": photo.width}
        image = SubElement(root, "image", {key: str(each) for key, each in (facts | {"height": photo.height}).items()})
        image.extend(map(_shape, photo.regions))
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("", ElementTree.tostring(root, "unicode"))
    write_text(output.folder / "annotations.xml", f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n')
    if not has_scores and (empty := sum(not photo.regions for photo in output.photos)):
        output.notes.append(
            f"CVAT can't tell a photo of nothing from an unlabelled one, so tag these to train on them as empty: "
            f"{counted(empty, 'photo')} without a box."
        )


def _shape(region: Region) -> Element:
    fields = {"label": region.category, "source": "manual" if region.confidence is None else "auto", "occluded": "0"}
    if polygons := polygons_in(region.mask):
        shape = Element("polygon", fields, points=";".join(f"{x:.2f},{y:.2f}" for x, y in polygons[0]), z_order="0")
    else:
        corners = zip(("xtl", "ytl", "xbr", "ybr"), region.box.xyxy, strict=True)
        shape = Element("box", fields | {name: f"{number:.2f}" for name, number in corners}, z_order="0")
    if region.confidence is not None:
        SubElement(shape, "attribute", name="score").text = f"{region.confidence:.4f}"
    return shape


def _with_texts(element: Element, /, **texts: str) -> Element:
    for tag, text in texts.items():
        SubElement(element, tag).text = text
    return element
