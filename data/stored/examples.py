"""A data set as a folder of our own: `dataset.json`, and one line of `photos.jsonl` for each photo."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.files import atomically, read_stored, write_stored
from deixis.core.places import resolver
from deixis.data.dataset import Box, DetectedBox, Photo, Problem, Region, Sentence, Split

_SUMMARY = "dataset.json"
_PHOTOS = "photos.jsonl"
_NOT_STORED = {"origin", "native", "is_crowd", "name", "has_split", "other_splits", "own_split", "set_aside"}
"""These serve only messages and writers, which have the user's own files at hand."""
_STORED_IF_SET = {"mask", "is_stretched", "is_drawn", "is_unlabelled"}
"""A photo without these keeps the bytes that it always had, by which finished work is known."""


def write_dataset(folder: Path, photos: Iterable[Photo], problems: Sequence[Problem]) -> None:
    """The same data set always gives the same bytes."""
    with atomically(folder / _PHOTOS) as draft, draft.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(photo_to_json(photo) + "\n" for photo in photos)
    # A file's name may hold bytes that are not UTF-8, and a problem is only ever shown.
    shown = json.dumps(problems, default=vars, ensure_ascii=False).encode(errors="replace")
    write_stored(folder / _SUMMARY, {"problems": json.loads(shown)})


def read_photos(folder: Path, split: Split | None = None) -> Iterator[Photo]:
    """Streams the photos of one split, or of all."""
    read_stored(folder / _SUMMARY)  # Refuses a newer format.
    path = folder / _PHOTOS
    try:
        with path.open(encoding="ascii") as file:
            for fields in map(json.loads, map(resolver(folder), file)):
                if split in (None, fields["split"]):
                    yield _photo(fields)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DeixisError(f"{path} is missing or damaged ({error}). Restore it, or make it again.") from error


def photo_to_json(photo: Photo) -> str:
    """One line of ASCII."""
    return json.dumps(photo, default=_fields_of, sort_keys=True, separators=(",", ":"))


def photo_from_json(line: str) -> Photo:
    return _photo(json.loads(line))


def _fields_of(part: Any) -> dict[str, Any]:
    fields = {name: getattr(part, name) for name in part.__slots__ if name not in _NOT_STORED}
    if isinstance(part, Region):
        del fields["confidence"]  # Only writers use it, while a detection's is stored.
    return {name: value for name, value in fields.items() if value or name not in _STORED_IF_SET}


def _photo(fields: dict[str, Any]) -> Photo:
    fields["regions"] = tuple(
        Region(
            each["id"], Box(*each["box"]), each["category"], _sentences(each["sentences"]), mask=each.get("mask", "")
        )
        for each in fields["regions"]
    )
    fields["detections"] = tuple(
        DetectedBox(Box(*each["box"]), each["category"], each["confidence"]) for each in fields["detections"]
    )
    fields["captions"] = _sentences(fields["captions"])
    return Photo(**fields)


def _sentences(records: list[dict[str, Any]]) -> tuple[Sentence, ...]:
    return tuple(Sentence(**fields) for fields in records)
