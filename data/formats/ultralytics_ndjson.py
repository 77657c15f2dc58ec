"""Ultralytics' NDJSON: a line about the data set, and then a line for each photo.

- `boxes`, `segments`, `obb` and `pose` hold rows as YOLO's label files do. Other annotations are counted.
- Photos are found by `file`, in `images/SPLIT/` under the data set's `path` or anywhere beside the file. Nothing is
  downloaded from `url`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, is_file
from deixis.core.text_files import TextLines, parse_json, validate
from deixis.data.dataset import Native, Origin, Problem
from deixis.data.formats.base import CandidateFile, Kind, Search
from deixis.data.formats.yolo_config import YoloConfig, add_classes
from deixis.data.formats.yolo_rows import FORMAT, RowLayout, add_row, cells_in, parse_row
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.splitting.splits import parse_split

TITLE = "Ultralytics NDJSON"
KIND: Kind = "boxes"

_SHAPES = ("boxes", "bboxes", "segments", "obb", "pose")


@dataclass
class _DatasetLine:
    class_names: dict[int, str] | list[str] = field(default_factory=dict)
    task: str = "detect"
    path: str | None = None
    kpt_shape: list[int] | None = None
    flip_idx: list[int] | None = None


@dataclass
class _PhotoLine:
    file: str
    split: str | None = None
    annotations: dict[str, Any] | None = None


def recognise(file: CandidateFile) -> bool:
    """JSON Lines whose first line has the type `dataset`."""
    is_lines = file.suffix in (".ndjson", ".jsonl")
    return is_lines and bool(re.search(r'"type"\s*:\s*"dataset"', file.head.lstrip().partition("\n")[0]))


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """Each file's photos."""
    return (_read_file(path, search) for path in files)


def _read_file(path: Path, search: Search) -> Annotations:
    lines = ((number, parse_json(line, path, number)) for number, line in enumerate(TextLines(path), 1) if line.strip())
    about = validate(next(lines)[1], _DatasetLine, path, "Ultralytics' NDJSON")
    if about.task in ("classify", "depth"):
        raise DeixisError(f"{path} is for the task {about.task!r}, which has no boxes. Export a set with boxes.")
    photos = {number: validate(line, _PhotoLine, Path(f"{path}, line {number}"), "a photo") for number, line in lines}
    if not photos:
        raise DeixisError(f"{path} lists no photos. Export it again.")
    names = dict(enumerate(about.class_names)) if isinstance(about.class_names, list) else about.class_names
    settings = {key: value for key in ("kpt_shape", "flip_idx") if (value := getattr(about, key))}
    config = YoloConfig(names=names, names_file=path, settings=settings)
    annotations, used = Annotations(path, suspected=()), set()
    rows = {
        number: list(_rows(photo, Origin(str(path), f"line {number}"), annotations)) for number, photo in photos.items()
    }
    poses = [cells[5:] for some in rows.values() for key, _, cells in some if key == "pose"]
    has_flags = all(len(each) % 3 == 0 and set(map(float, each[2::3])) <= {0, 1, 2} for each in poses)
    pose_layout = RowLayout(config.keypoint_size or (3 if has_flags else 2))
    in_splits = {number: "/".join(filter(None, (photo.split, photo.file))) for number, photo in photos.items()}
    locate = search.photo_finder(in_splits.values(), path, annotations)
    for number, photo in photos.items():
        own = absolute(path.parent / (about.path or ".") / "images" / in_splits[number])
        found = own if about.path and not search.photo_folder and is_file(own) else locate(in_splits[number])
        # Fractions hold for a copy of any size, so the declared size is not needed.
        raw = RawPhoto(in_splits[number], found, split=parse_split(photo.split or "", f"{path}, line {number}")[0])
        raw.name, raw.native = photo.file, Native(FORMAT, None) if search.for_writing else None
        for key, origin, cells in rows[number]:
            row = parse_row(cells, pose_layout if key == "pose" else RowLayout())
            add_row(raw, row, names.get(row.number, str(row.number)), origin, annotations, search.for_writing)
            used.add(row.number)
        annotations.photos.append(raw)
    add_classes(annotations, config, used, search.for_writing)
    return annotations


def _rows(photo: _PhotoLine, origin: Origin, annotations: Annotations) -> Iterator[tuple[str, Origin, list[str]]]:
    for key, rows in (photo.annotations or {}).items():
        for place, row in enumerate(rows if isinstance(rows, list) else [rows] if rows else [], 1):
            own = origin._replace(place=f"{origin.place}, {key} {place}")
            if key not in _SHAPES:
                annotations.problems.append(Problem("annotations of unknown kinds", ", ".join(own)))
            elif cells := isinstance(row, list) and cells_in(" ".join(map(str, row))):
                yield key, own, cells
            else:
                raise DeixisError(f"{', '.join(own)} is {row!r}. Give a list of a class's number and then fractions.")
