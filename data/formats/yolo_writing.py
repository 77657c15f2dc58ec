"""Writing a data set in Ultralytics' layout."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from statistics import mode
from typing import Any

import yaml

from deixis.core.files import write_json, write_text
from deixis.data.dataset import Photo, Region
from deixis.data.formats.base import UNSPLIT, Output, in_each_split
from deixis.data.formats.per_photo import in_file_order
from deixis.data.formats.yolo_config import YoloConfig
from deixis.data.formats.yolo_rows import LabelRow, row_of


def place(photo: Photo) -> str:
    """In its split's folder, if it has one. Datumaro takes a folder in that for a split, so none is added."""
    name = photo.name if photo.native else photo.name.replace("/", "_")
    return f"images/{photo.split}/{name}" if photo.has_split else f"images/{name}"


def write(output: Output) -> None:
    """Writes a label file for each photo, `data.yaml`, and `classes.txt`, which Label Studio and labelImg read.

    Trainers and labelling tools refuse a row with a confidence, so those go into a file of their own.
    """
    confidences = {}
    configs: list[YoloConfig] = [config for native in output.natives for config in native.record]
    names = _names(configs, output)
    numbers = {name: number for number, name in reversed(names.items())}
    blank = _blank_row([each for photo in output.photos for each in photo.regions])
    for photo in (view for each in output.photos for view in in_each_split(each)):
        # Ultralytics reads all of a file's rows as polygons if one is, so a new row follows its neighbours.
        like = _blank_row(photo.regions) if any(each.native for each in photo.regions) else blank
        rows = []
        for region in in_file_order(photo):
            own = region.native.record.number if region.native else -1  # Two numbers may have one name.
            number = own if names.get(own) == region.category else numbers[region.category]
            row = row_of(region, photo, number, like)
            rows.append(row)
            output.left_out["masks"] += bool(region.mask and not row.polygon)
        label = PurePosixPath("labels", output.name_of(photo).partition("/")[2]).with_suffix(".txt")
        write_text(output.folder / label, "".join(f"{row}\n" for row in rows))
        if photo.is_unlabelled:
            confidences[str(label)] = [round(region.confidence or 0, 4) for region in in_file_order(photo)]
    if confidences:
        write_json(output.folder / "confidences.json", confidences)
    settings = {"kpt_shape": [len(blank.keypoints), len(blank.keypoints[0])]} if blank.keypoints else {}
    settings |= {key: value for config in reversed(configs) for key, value in config.settings.items()}
    # Without `path`, the folder can be moved. Without `nc`, which Ultralytics doesn't need, CVAT can import it.
    content = _split_folders(output) | {"names": names} | settings
    write_text(output.folder / "data.yaml", yaml.safe_dump(content, sort_keys=False, allow_unicode=True))
    write_text(output.folder / "classes.txt", "".join(f"{name}\n" for name in names.values()))


def _names(configs: Sequence[YoloConfig], output: Output) -> dict[int, str]:
    """By number, from 0 without a gap. The data's own numbers are kept, unless pooled sets disagree about them."""
    pairs = {(number, name.strip()) for config in configs for number, name in config.names.items()}
    own = dict(pairs) if len(dict(pairs)) == len(pairs) else {}
    listed = [own.get(number, str(number)) for number in range(max(own, default=-1) + 1)]
    if output.renames:  # A merge leaves a gap, which the later classes close.
        listed = list(dict.fromkeys(output.renames.get(name, name) for name in listed))
    known = set(listed)
    added = [name for name in dict.fromkeys(map(str.strip, output.class_ids)) if name not in known]
    return dict(enumerate([*listed, *added]))


def _blank_row(regions: Sequence[Region]) -> LabelRow:
    """A row of the kind that most of the regions were read from, to be filled in."""
    rows: list[LabelRow] = [each.native.record for each in regions if each.native]
    kinds = [(bool(row.polygon), len(row.keypoints), len(row.keypoints[0]) if row.keypoints else 0) for row in rows]
    is_polygon, count, size = mode(kinds or [(False, 0, 0)])
    return LabelRow(0, keypoints=[["0"] * size] * count, polygon=["0", "0"] * is_polygon)


def _split_folders(output: Output) -> dict[str, Any]:
    folders = {split: f"images/{split}" for split in output.by_split() if split != UNSPLIT}
    if not folders:
        output.notes.append("The data has no splits, so data.yaml names none. Ultralytics needs `train` and `val`.")
    elif "train" in folders and "val" not in folders:
        folders["val"] = folders["train"]
        output.notes.append(
            "Ultralytics needs a val split and the data has none, so data.yaml gives it train's photos."
        )
    return folders
