"""Where CVAT's and Label Studio's COCO exports mean something else than COCO does, and how they are put right.

Each correction gives the fields of an annotation to replace. Reading a corrected file again changes nothing more.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from more_itertools import flatten

from deixis.core.errors import DeixisError
from deixis.data.boxes import bounds, iou, rotated_corners
from deixis.data.dataset import Box
from deixis.data.formats.base import number_in
from deixis.data.masks import Size, as_text, box_of, is_sound, move_mask
from deixis.data.media.photos import probe_photo


def is_label_studios(content: Mapping[str, Any]) -> bool:
    """Whether it is that tool's export."""
    return isinstance(info := content.get("info"), dict) and str(info.get("contributor")).startswith("Label Studio")


def cvat_corrections(annotation: Mapping[str, Any], box: Box) -> dict[str, Any]:
    """CVAT calls every painted mask a crowd, and gives a rotated box as it was before it was rotated."""
    attributes, mask = annotation.get("attributes"), annotation.get("segmentation", "")
    if not isinstance(attributes, dict):
        return {}
    changes: dict[str, Any] = {}
    # CVAT gives every shape `occluded`. It has no crowds, unless the project has an attribute for them.
    is_marked = any(value in (True, "true") for name, value in attributes.items() if "crowd" in name.lower())
    if annotation.get("iscrowd") and "occluded" in attributes and mask.startswith("{") and not is_marked:
        changes["iscrowd"] = 0
        # Some versions measure a mask from its first pixel to its last, which is one too few.
        if box_of(mask) == (whole := box._replace(width=box.width + 1, height=box.height + 1)):
            changes["bbox"] = list(whole)
    if (degrees := _angle(attributes.get("rotation"))) % 180:
        corners = rotated_corners(box, degrees)
        rotated = bounds(corners)
        # The box of a rotated ellipse is taken from its mask, and so is right already.
        if (around_mask := box_of(mask)) is None or iou(around_mask, rotated) > iou(around_mask, box):
            changes |= {"bbox": [round(each, 4) for each in rotated], "attributes": attributes | {"rotation": 0.0}}
            if degrees % 90 and not mask:  # An upright box can't say how it lay, but a polygon can.
                changes["segmentation"] = as_text([[round(each, 4) for each in flatten(corners)]])
    return changes


def _angle(value: Any) -> float:
    """A project may have its own attribute of that name, which is no angle."""
    with suppress(DeixisError):
        return number_in(value, "rotation")
    return 0


def is_turned(photo: Path, declared: Size) -> bool:
    """Whether a viewer shows the photo with the declared width and height swapped."""
    with suppress(DeixisError):  # A faulty photo is reported when it is checked.
        info = probe_photo(photo)
        return info.orientation > 4 and declared == (info.height, info.width)
    return False


def label_studio_corrections(annotation: Mapping[str, Any], box: Box, stored: Size) -> dict[str, Any]:
    """On a turned photo, Label Studio scales rectangles by the upright size, but polygons by the stored one."""
    if (mask := annotation.get("segmentation")) is None:
        return {}
    width, height = stored
    scales = (height / width, width / height) * 2
    if mask.startswith("[") and is_sound(mask, stored):
        mask = move_mask(mask, Box(0, 0, width, height), Box(0, 0, height, width))
    return {"bbox": [round(each * scale, 4) for each, scale in zip(box, scales, strict=True)], "segmentation": mask}
