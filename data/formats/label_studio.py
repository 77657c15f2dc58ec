"""Label Studio's JSON, JSON-MIN, CSV and TSV exports, whose shapes are in percent of the photo.

- Photos are found with or without the upload prefix, and from `?d=` addresses and URLs. Nothing is downloaded.
- Predictions and cancelled annotations are left out, and so are tasks with nothing else. Of a photo's several
  annotations, the ground truth is used, or else the latest.
- A region's class is its label, or else its choice. Polygons, closed vectors, brush masks and bitmasks are masks.
  Keypoints, open vectors and shapes of any other kind are counted and set aside.
- A task may have several photos. A region is on the one whose key in the task's data matches its `to_name`, or that
  its `item_index` gives. Only the JSON export holds those, and a region's choices.
- It is written as a JSON file of tasks for each split, with `label_config.xml` for the project's interface. Photos are
  named as Label Studio's local storage serves them, from a document root that is the output's folder.
"""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from more_itertools import always_iterable, unique_everseen

from deixis.core.errors import DeixisError
from deixis.core.storage import is_file
from deixis.core.text_files import validate
from deixis.data.formats.base import CandidateFile, Capacity, Kind, Search, counted
from deixis.data.formats.label_studio_shapes import DrawnResult, shapes_in
from deixis.data.formats.label_studio_writing import place, write
from deixis.data.formats.shapes import add_objects, present, unwritten
from deixis.data.formats.tabular import TableFile, plain_heading
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.reading.layout import is_photo

__all__ = ["CAPACITY", "KIND", "TITLE", "place", "read", "recognise", "task_photo_finder", "write"]

TITLE = "Label Studio"
KIND: Kind = "boxes"
CAPACITY = Capacity(masks="one polygon each", confidences=True)

_TABLE_SUFFIXES = (".csv", ".tsv")
_WORDS_FOR_A_PHOTO = {"image", "images", "img", "photo", "picture", "url"}


@dataclass
class _Annotation:
    id: int | str | None = None
    result: list[DrawnResult] | None = None
    was_cancelled: bool | None = False
    skipped: bool | None = False
    ground_truth: bool | None = False
    created_at: str | float | None = None
    updated_at: str | None = None

    @property
    def rank(self) -> tuple[bool, str, str]:
        """Higher for the one to use. Ids rise with time, and settle a tie."""
        return bool(self.ground_truth), str(self.updated_at or self.created_at or ""), str(self.id or "").zfill(20)


@dataclass
class _Task:
    data: dict[str, Any]
    annotations: list[_Annotation] = field(default_factory=list)


class _Choice(NamedTuple):
    """The annotation that is used for a photo."""

    rank: tuple[bool, str, str]
    where: str
    results: list[DrawnResult]


def recognise(file: CandidateFile) -> bool:
    """JSON tasks, in a list or alone, or a table of annotations with regions in its cells."""
    if file.suffix in _TABLE_SUFFIXES:
        return all(word in file.head for word in ("annotation_id", "lead_time", "original_width"))
    return any(map(_holds_annotations, _entries(file.json())))


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """The photos of each task that someone finished, with the shapes of one annotation. Predictions are left out."""
    return (_read_file(path, search) for path in files)


def task_photo_finder(
    names: Iterable[str], beside: Path, annotations: Annotations, search: Search
) -> Callable[[str], Path]:
    """As `Search.photo_finder`, for names that may have a prefix which the photos lack."""
    locate = search.photo_finder(names, beside, annotations)

    def find(name: str) -> Path:
        path = locate(name)
        return path if is_file(path) else search.photo_uploaded_as(path.name, beside) or path

    return find


def _read_file(path: Path, search: Search) -> Annotations:
    entries = _rows(path) if path.suffix.lower() in _TABLE_SUFFIXES else _entries(search.json(path))
    tasks = validate(list(map(_as_task, entries)), list[_Task], path, "a Label Studio export")
    annotations = Annotations(path, suspected=())
    chosen = _choose(tasks, annotations)
    locate = task_photo_finder(chosen, path, annotations, search)
    for name, (_, where, results) in chosen.items():
        raw = RawPhoto(posixpath.basename(name), locate(name), split=search.split_of_file(path), full_scale=100)
        regions = {each.id for each in results if each.geometry}
        tags = [each for each in results if each.value and each.id not in regions]
        relations = [each for each in results if each.type == "relation"]
        raw.native = unwritten("label-studio", present(tags=tags, relations=relations), search)
        size = next((each.size for each in results if all(each.size)), None)
        add_objects(raw, shapes_in(results, where, annotations), size, "label-studio", search)
        annotations.photos.append(raw)
    return annotations


def _entries(content: Any) -> list[dict[str, Any]]:
    entries = content if isinstance(content, list) else [content]
    return entries if all(isinstance(each, dict) for each in entries) else []


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    """As JSON-MIN's entries. Cells that hold lists are in JSON."""
    table = TableFile(path, [{"annotationid": ()}])
    for where, cells in table.rows({name: (plain_heading(name),) for name in table.header}):
        entry: dict[str, Any] = {name: cells[name] or None for name in table.header}
        for name, cell in cells.items():
            if cell.startswith("[") or "original_width" in cell:
                try:
                    entry[name] = json.loads(cell)
                except json.JSONDecodeError as error:
                    if '{"' in cell:  # Anything else is somebody's text.
                        advice = "Spreadsheets cut long cells short, so export it again."
                        raise DeixisError(f"{where}: the regions under {name} are not valid JSON. {advice}") from error
        yield entry


def _holds_annotations(entry: Mapping[str, Any]) -> bool:
    task = _as_task(entry)
    if task["data"] is entry:
        return any(annotation["result"] for annotation in task["annotations"])
    return isinstance(task["data"], dict) and bool(task.keys() & {"annotations", "predictions"})


def _as_task(entry: Mapping[str, Any]) -> dict[str, Any]:
    """In the full export's shape, whichever it came in."""
    if isinstance(entry.get("task"), dict) and "result" in entry:  # As a target storage is sent them.
        return {"data": entry["task"].get("data"), "annotations": [entry]}
    if "data" in entry and "completions" in entry:  # Before version 1.
        return {**entry, "annotations": entry["completions"]}
    if "data" in entry and entry.keys() & {"annotations", "predictions"}:
        return dict(entry)
    results = _min_results(entry)
    is_submitted = results or entry.get("annotation_id") is not None
    annotation = {key: entry.get(key) for key in ("created_at", "updated_at")}
    annotation |= {"id": entry.get("annotation_id"), "result": results}
    return {"data": entry, "annotations": [annotation] if is_submitted else []}


def _min_results(entry: Mapping[str, Any]) -> list[dict[str, Any]]:
    """JSON-MIN has a list for each control, and no ids. The results of one region have the same geometry."""
    ids: dict[str, int] = {}
    results = []
    for values in (each for each in entry.values() if isinstance(each, list)):
        for value in (each for each in values if isinstance(each, dict)):
            if "original_width" in value or ("annotation_id" in entry and "x" in value):
                size = {key: value[key] for key in ("original_width", "original_height") if key in value}
                result = DrawnResult(value={key: each for key, each in value.items() if key not in size})
                geometry = json.dumps(result.geometry, sort_keys=True)
                results.append({"id": ids.setdefault(geometry, len(ids) + 1), "value": result.value, **size})
    return results


def _choose(tasks: Sequence[_Task], annotations: Annotations) -> dict[str, _Choice]:
    """By the photo's name."""
    finished = [[each for each in task.annotations if not (each.was_cancelled or each.skipped)] for task in tasks]
    if not any(finished):
        advice = "Predictions don't count: submit them, and export again."
        raise DeixisError(f"{annotations.path} has no finished annotation. {advice}")
    results = (result for some in finished for each in some for result in each.result or ())
    targets = {result.to_name for result in results if result.geometry}
    chosen: dict[str, _Choice] = {}
    counts = Counter[str]()
    for number, (task, some) in enumerate(zip(tasks, finished, strict=True), 1):
        where = f"{annotations.path}, task {number}"
        for annotation in some:
            for name, on_photo in _by_photo(task, annotation.result or (), targets, where).items():
                counts[name] += 1
                if name not in chosen or annotation.rank >= chosen[name].rank:
                    chosen[name] = _Choice(annotation.rank, where, on_photo)
    if unfinished := sum(not some for some in finished):
        annotations.notes.append(
            f"Left out, being cancelled, unlabelled or only predicted: {counted(unfinished, 'task')}."
        )
    if repeated := sum(count > 1 for count in counts.values()):
        annotations.notes.append(
            f"Annotated more than once: {counted(repeated, 'photo')}. The ground truth is used, or else the latest."
        )
    return chosen


def _by_photo(
    task: _Task, results: Sequence[DrawnResult], targets: set[str], where: str
) -> dict[str, list[DrawnResult]]:
    """An annotation's results for each photo, by name. `targets` are the `to_name`s that the file's regions have.

    A photo that no target means, such as a thumbnail, was not there to be labelled.
    """
    photos = _photos_in(task, where)
    keys = {key for target in targets if (key := _key_for(target, photos))} or {next(iter(photos))}
    by_photo: dict[str, list[DrawnResult]] = {name: [] for key in photos if key in keys for name in photos[key]}
    for result in results:
        names = photos.get(_key_for(result.to_name, photos), [])
        repeated = re.search(r"\d+$", result.to_name)  # A Repeater numbers its Image tags.
        index = int(repeated.group()) if repeated and result.item_index is None else result.item_index
        if not result.geometry:
            next(iter(by_photo.values())).append(result)
        elif len(names) == 1:
            by_photo[names[0]].append(result)
        elif index is not None and 0 <= index < len(names):
            by_photo[names[index]].append(result)
        else:
            advice = f"Rename that photo's key in each task's data to {result.to_name!r}."
            raise DeixisError(
                f"{where} has several photos ({', '.join(photos)}), and doesn't say which one region {result.id} is "
                f"on. {advice if result.to_name and not names else 'Export the project as JSON, which does.'}"
            )
    return by_photo


def _key_for(to_name: str, photos: Mapping[str, list[str]]) -> str:
    """The key in a task's data that an Image tag shows, or nothing if that can't be told.

    Only the project's settings tie the two together, and exports lack them. But tags are named after their keys, as
    `img-left` is after `left_image`.
    """

    def words(name: str) -> set[str]:
        return set(re.findall(r"[^\W\d_]+|\d+", name.lower())) - _WORDS_FOR_A_PHOTO

    if to_name in photos or len(photos) == 1:
        return to_name if to_name in photos else next(iter(photos))
    alike = [key for key in photos if to_name and words(key) == words(to_name)]
    return alike[0] if len(alike) == 1 else ""


def _photos_in(task: _Task, where: str) -> dict[str, list[str]]:
    """The names of the photos under each key of the task's data, with `image` first."""
    photos: dict[str, list[str]] = {}
    for key, value in sorted(task.data.items(), key=lambda item: item[0] != "image"):
        listed = always_iterable(value, (str, dict))
        addresses = (text for each in listed for text in (each.values() if isinstance(each, dict) else [each]))
        names = [_path_in(each) for each in addresses if isinstance(each, str) and "[" not in each[:9]]
        if names := [name for name in names if is_photo(Path(name)) or (name and key == "image")]:
            photos[key] = names
    if not photos:
        raise DeixisError(f"{where} names no photo in its data. Export a project of images.")
    # Beside an address, a bare file name is a note about the photo, and so is the same address again.
    with_folders = {key: names for key, names in photos.items() if "/" in names[0] or key == "image"} or photos
    return dict(unique_everseen(with_folders.items(), key=lambda item: tuple(item[1])))


def _path_in(address: str) -> str:
    """An address is `/data/upload/1/NAME`, `/data/local-files/?d=PATH` or any URL."""
    url = urlsplit(address)
    path = parse_qs(url.query.replace("+", "%2B")).get("d", [unquote(url.path)])[0]
    return path.replace("\\", "/").lstrip("/")
