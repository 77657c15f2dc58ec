"""Label Studio's JSON and JSON-MIN exports, whose shapes are in percent of the photo.

- Photos are found with or without the upload prefix, and from `?d=` addresses and URLs. Nothing is downloaded.
- Predictions and cancelled annotations are left out, and so are tasks with nothing else. Of a photo's several
  annotations, the ground truth is used, or else the latest.
- Polygons are masks. Brush masks are counted and set aside.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from deixis.core.errors import DeixisError
from deixis.core.storage import is_file
from deixis.core.text_files import validate
from deixis.data.annotations import Annotations, RawPhoto
from deixis.data.boxes import Point, bounds, ellipse_corners, rotated_corners
from deixis.data.dataset import Box, Id, Origin, Problem
from deixis.data.formats.base import NO_AREA, Candidate, Kind, Search, counted
from deixis.data.layout import is_photo
from deixis.data.masks import mask_of

TITLE = "Label Studio"
KIND: Kind = "boxes"

_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels", "choices")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12})?-")


@dataclass
class _Result:
    id: Id | None = None
    value: dict[str, Any] = field(default_factory=dict)
    original_width: float | None = None
    original_height: float | None = None


@dataclass
class _Annotation:
    result: list[_Result] = field(default_factory=list)
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


@dataclass
class _Task:
    data: dict[str, Any]
    annotations: list[_Annotation] = field(default_factory=list)


@dataclass
class _Geometry:
    x: float = 0
    y: float = 0
    width: float | None = None
    height: float = 0
    radiusX: float | None = None
    radiusY: float = 0
    rotation: float | None = 0
    points: list[Point] = field(default_factory=list)


def recognise(file: Candidate) -> bool:
    """JSON tasks, in a list or alone."""
    tasks = _tasks(file.json())
    return any(isinstance(task.get("data"), dict) and task.keys() & {"annotations", "predictions"} for task in tasks)


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """The photo of each task that someone finished, with the shapes of one annotation. Predictions are left out."""
    return (_read_file(path, search) for path in files)


def _tasks(content: Any) -> list[dict[str, Any]]:
    """In the full export's shape, whichever they came in."""
    tasks = []
    for each in content if isinstance(content, list) else [content]:
        if not isinstance(each, dict):
            return []
        if isinstance(each.get("task"), dict) and "result" in each:  # As a target storage is sent them.
            each = {"data": each["task"].get("data"), "annotations": [each]}
        elif "completions" in each:  # Before version 1.
            each = {**each, "annotations": each["completions"]}
        elif shapes := [shape for value in each.values() for shape in _min_shapes(value)]:
            each = {"data": each, "annotations": [{"result": [{**shape, "value": shape} for shape in shapes]}]}
        tasks.append(each)
    return tasks


def _min_shapes(value: Any) -> list[dict[str, Any]]:
    return (
        [each for each in value if isinstance(each, dict) and "original_width" in each] if type(value) is list else []
    )


def _read_file(path: Path, search: Search) -> Annotations:
    content = [each if "data" in each else {"data": each} for each in _tasks(search.json(path))]
    annotations, counts = Annotations(path, suspected=()), Counter[str]()
    chosen: dict[str, tuple[int, _Annotation]] = {}
    for place, task in enumerate(validate(content, list[_Task], path, "a Label Studio export")):
        name = _photo_name(task, f"{path}, task {place + 1}")
        for each in [each for each in task.annotations if not each.was_cancelled]:
            counts[name] += 1
            rank = [(bool(one.ground_truth), one.updated_at or "") for one in (each, chosen.get(name, (0, each))[1])]
            if rank[0] >= rank[1]:
                chosen[name] = place, each
        counts[name] += 0
    if not chosen:
        raise DeixisError(f"{path} has no finished annotation. Predictions don't count: submit them, and export again.")
    spellings = {name: [name, _without_prefix(name)] for name in chosen}
    locate = search.photo_finder([each for names in spellings.values() for each in names], path, annotations)
    for name, (place, annotation) in chosen.items():
        photo = next(filter(is_file, map(locate, spellings[name])), None) or locate(name)
        raw = RawPhoto(posixpath.basename(name), photo, split=search.split_of_file(path), full_scale=100)
        _add_shapes(raw, annotation, annotations, f"{path}, task {place + 1}", search.keeps_masks)
        annotations.photos.append(raw)
    if unfinished := len(counts) - len(chosen):
        annotations.notes.append(
            f"Left out, being cancelled, unlabelled or only predicted: {counted(unfinished, 'task')}."
        )
    if repeated := sum(count > 1 for count in counts.values()):
        annotations.notes.append(
            f"Annotated more than once: {counted(repeated, 'photo')}. The ground truth is used, or else the latest."
        )
    return annotations


def _photo_name(task: _Task, where: str) -> str:
    """The path in its address, which is `/data/upload/1/NAME`, `/data/local-files/?d=PATH` or any URL."""
    addresses = {
        key: urlsplit(value) for key, value in task.data.items() if isinstance(value, str) and "[" not in value[:9]
    }
    names = {
        key: parse_qs(url.query.replace("+", "%2B")).get("d", [unquote(url.path)])[0] for key, url in addresses.items()
    }
    if name := names.get("image") or next((name for name in names.values() if is_photo(Path(name))), None):
        return name.replace("\\", "/").lstrip("/")
    raise DeixisError(f"{where} names no photo in its data. Export a project of images.")


def _without_prefix(name: str) -> str:
    folder, file = posixpath.split(name)
    return posixpath.join(folder, _UPLOAD_PREFIX.sub("", file))


def _add_shapes(
    raw: RawPhoto, annotation: _Annotation, annotations: Annotations, where: str, keeps_masks: bool
) -> None:
    """A shape and its label are separate results with one id, where the label has a control of its own."""
    regions: dict[Id, _Result] = {}
    for place, result in enumerate(annotation.result):
        regions.setdefault(place if result.id is None else f"id {result.id}", result).value.update(result.value)
    for result in regions.values():
        label = next((str(labels[0]) for key in _LABEL_KEYS if (labels := result.value.get(key))), "")
        shape = validate(result.value, _Geometry, annotations.path, f"as Label Studio writes it, in region {result.id}")
        # An angle is true only in pixels, since a percent across and a percent down differ.
        aspect = (result.original_width or 0) / (result.original_height or 1)
        if shape.rotation and not aspect:
            raise DeixisError(f"{where} has a rotated shape, but no original_width and original_height. Add them.")
        if points := _outline(shape, aspect or 1):
            raw.add_box(
                bounds((x / (aspect or 1), y) for x, y in points),
                label,
                Origin.of(f"{where}, region {result.id}", annotations.path),
                mask_of([shape.points], None) if keeps_masks else "",
            )
        elif result.value.keys() & {"x", "rle"}:
            kind = "brush masks, which are not read" if "rle" in result.value else NO_AREA
            annotations.problems.append(Problem(kind, f"{where}, region {result.id}"))


def _outline(shape: _Geometry, aspect: float) -> list[Point]:
    """With x stretched by `aspect`. A rectangle turns about its top left corner."""
    start, degrees = (shape.x * aspect, shape.y), shape.rotation or 0
    if shape.radiusX is not None:
        return ellipse_corners(start, shape.radiusX * aspect, shape.radiusY, degrees)
    if shape.width is not None and shape.height:
        return rotated_corners(Box(*start, shape.width * aspect, shape.height), degrees, start)
    return [(x * aspect, y) for x, y in shape.points]
