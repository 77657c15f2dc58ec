"""Writing a data set as Label Studio's tasks, with the interface that they need."""

from statistics import mean
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from deixis.core.files import write_json, write_text
from deixis.data.dataset import Photo, Region
from deixis.data.formats.base import UNSPLIT, Output
from deixis.data.masks import polygons_in

_CONTROLS = {"RectangleLabels": "label", "PolygonLabels": "polygon"}
"""Each kind's name in the interface. The first is the one in Label Studio's own template for boxes."""


def place(photo: Photo) -> str:
    """In its split's folder, if it has one."""
    return f"images/{photo.split}/{photo.name}" if photo.has_split else f"images/{photo.name}"


def write(output: Output) -> None:
    """Writes `SPLIT.json`, or `tasks.json` without splits, and `label_config.xml`."""
    for split, part in output.by_split().items():
        tasks = [_task(photo, output) for photo in part.photos]
        write_json(output.folder / f"{'tasks' if split == UNSPLIT else split}.json", tasks)
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    used = {_control(region) for photo in output.photos for region in photo.regions} or {"RectangleLabels"}
    for kind in sorted(used):
        control = SubElement(view, kind, name=_CONTROLS[kind], toName="image")
        control.extend(Element("Label", value=name) for name in output.class_ids)
    ElementTree.indent(view)
    write_text(output.folder / "label_config.xml", ElementTree.tostring(view, "unicode") + "\n")


def _task(photo: Photo, output: Output) -> dict[str, Any]:
    task = {"id": photo.id, "data": {"image": f"/data/local-files/?d={quote(output.name_of(photo))}"}}
    result = [_result(region, photo) for region in photo.regions]
    if not photo.is_unlabelled:
        return task | {"annotations": [{"result": result}]}
    score = {"score": round(mean(each["score"] for each in result), 4)} if result else {}
    return task | {"predictions": [{"model_version": "deixis", **score, "result": result}]}


def _result(region: Region, photo: Photo) -> dict[str, Any]:
    def in_percent(x: float, y: float) -> list[float]:
        return [round(100 * x / photo.width, 6), round(100 * y / photo.height, 6)]

    kind, box = _control(region), [*in_percent(*region.box[:2]), *in_percent(*region.box[2:])]
    value: dict[str, Any] = dict(zip(("x", "y", "width", "height"), box, strict=True)) | {"rotation": 0}
    if polygons := polygons_in(region.mask):
        value = {"points": [in_percent(*point) for point in polygons[0]], "closed": True}
    return {
        "id": f"r{region.id}",
        "type": kind.lower(),
        "from_name": _CONTROLS[kind],
        "to_name": "image",
        "original_width": photo.width,
        "original_height": photo.height,
        "image_rotation": 0,
        "value": value | {kind.lower(): [region.category]},
    } | ({} if region.confidence is None else {"score": round(region.confidence, 4)})


def _control(region: Region) -> str:
    return "PolygonLabels" if region.mask else "RectangleLabels"
