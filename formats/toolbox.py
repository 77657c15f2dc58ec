"""The two result files of the Google Refexp toolbox."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.formats.dataset import Box, Id
from deixis.formats.files import write_json
from deixis.formats.text_files import read_json, validate


@dataclass(frozen=True)
class Comprehension:
    """The boxes that a model chose for one sentence."""

    annotation_id: Id
    refexp_id: Id | None
    """None where the sentence was not one of the data set's."""
    predicted_bounding_boxes: tuple[Box, ...]
    """Best first, in the data set's frame (see `boxes.to_dataset_frame`)."""


@dataclass(frozen=True)
class Generation:
    """The sentence that a model gave for one box."""

    annotation_id: Id
    generated_refexp: str


def write_comprehension(path: Path, items: Iterable[Comprehension]) -> None:
    write_json(path, [_comprehension_entry(item) for item in items])


def write_generation(path: Path, items: Iterable[Generation]) -> None:
    write_json(path, [vars(item) for item in items])


def read_results(path: Path) -> list[Comprehension] | list[Generation]:
    """Tells the two kinds apart by their fields. An empty file has no entries."""
    entries = validate(read_json(path), list[dict[str, Any]], path, "a list of results")
    if entries and "generated_refexp" in entries[0] and "predicted_bounding_boxes" not in entries[0]:
        return validate(entries, list[Generation], path, "a file of generated expressions")
    entries = [{"refexp_id": None, **entry} for entry in entries]
    return validate(entries, list[Comprehension], path, "a file of predicted boxes or generated expressions")


def _comprehension_entry(item: Comprehension) -> dict[str, Any]:
    entry: dict[str, Any] = {"annotation_id": item.annotation_id}
    if item.refexp_id is not None:  # The toolbox wants no such field, rather than a null.
        entry["refexp_id"] = item.refexp_id
    entry["predicted_bounding_boxes"] = [list(map(float, box)) for box in item.predicted_bounding_boxes]
    return entry
