"""ODVG, the JSON Lines that Open-GroundingDINO and MMDetection train on. Boxes are corners in pixels.

A line is one photo with either `detection`, its objects and their classes, or `grounding`, its described regions.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deixis.core.files import write_json, write_text
from deixis.core.text_files import TextLines, parse_json, validate
from deixis.data.annotations import Annotations, RawPhoto, RawSentence
from deixis.data.boxes import bounds
from deixis.data.dataset import Box, Id, Photo, Sentence
from deixis.data.formats.base import Candidate, Kind, Output, Search

TITLE = "ODVG"
KIND: Kind = "boxes"
PHOTO_FOLDER = "images"
KEEPS_SENTENCES = True

_Corners = tuple[float, float, float, float]


@dataclass
class _Object:
    bbox: _Corners | list[_Corners]
    category: str = ""
    label: Id = ""
    phrase: str = ""


@dataclass
class _Line:
    filename: str
    width: int = 0
    height: int = 0
    detection: dict[str, list[_Object]] = field(default_factory=dict)
    grounding: dict[str, str | list[_Object]] = field(default_factory=dict)


def recognise(file: Candidate) -> bool:
    """JSON Lines with `detection` or `grounding` objects."""
    is_lines = file.suffix in (".jsonl", ".json") and file.head.lstrip().startswith("{")
    return is_lines and '"filename"' in file.head and bool(re.search(r'"(detection|grounding)"\s*:\s*\{', file.head))


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """Each line's photo. A phrase for several boxes at once refers to no one of them, so only its boxes are kept."""
    for path in files:
        annotations, split = Annotations(path, suspected=("fractions",)), search.split_of_file(path)
        numbered = ((number, line) for number, line in enumerate(TextLines(path), 1) if line.strip())
        lines = [validate(parse_json(line, path, n), _Line, path, f"ODVG at line {n}") for n, line in numbered]
        locate = search.photo_finder([line.filename for line in lines], path, annotations)
        for line in lines:
            size = (line.width, line.height) if line.width and line.height else None
            raw = RawPhoto(line.filename, locate(line.filename), size, split=split)
            described = [each for each in line.grounding.get("regions", []) if isinstance(each, _Object)]
            for each in [*line.detection.get("instances", []), *described]:
                _add(raw, each, path)
            annotations.photos.append(raw)
        yield annotations


def write(output: Output) -> None:
    """Writes `SPLIT_od.jsonl` with `label_map.json`, and `SPLIT_vg.jsonl` where there are phrases."""
    labels = {name: number for number, name in enumerate(output.class_ids)}
    write_json(output.folder / "label_map.json", {number: name for name, number in labels.items()})
    for split, part in output.by_split().items():
        _write_lines(output.folder / f"{split}_od.jsonl", part, (_detection(photo, labels) for photo in part.photos))
        if any(part.phrases()):
            _write_lines(output.folder / f"{split}_vg.jsonl", part, map(_grounding, part.photos))


def _add(raw: RawPhoto, each: _Object, path: Path) -> None:
    listed = each.bbox if isinstance(each.bbox, list) else [each.bbox]
    for box in (bounds([corners[:2], corners[2:]]) for corners in listed):
        if not (region := next((region for region in raw.regions if region.box == box), None)):
            raw.add_box(box, each.category or str(each.label))
            region = raw.regions[-1]
        if each.phrase and len(listed) == 1:
            sentence = Sentence(f"{region.id}.{len(region.sentences) + 1}", each.phrase, "odvg")
            region.sentences.append(RawSentence(sentence, raw.split))


def _corners(box: Box) -> list[float]:
    return [round(number, 4) for number in (box.x, box.y, box.x + box.width, box.y + box.height)]


def _detection(photo: Photo, labels: dict[str, int]) -> dict[str, Any]:
    found = [{"bbox": _corners(r.box), "label": labels[r.category], "category": r.category} for r in photo.regions]
    return {"detection": {"instances": found}}


def _grounding(photo: Photo) -> dict[str, Any]:
    """The caption is the phrases joined, and `tokens_positive` is where each lies in it."""
    caption, regions = "", []
    for region in photo.regions:
        for sentence in region.sentences:
            span = [len(caption), len(caption) + len(sentence.text)]
            regions.append({"bbox": _corners(region.box), "phrase": sentence.text, "tokens_positive": [span]})
            caption += f"{sentence.text} . "
    return {"grounding": {"caption": caption.strip(), "regions": regions}} if regions else {}


def _write_lines(path: Path, output: Output, contents: Iterable[dict[str, Any]]) -> None:
    lines = (
        json.dumps(
            {"filename": Path(output.name_of(photo)).name, "height": photo.height, "width": photo.width} | content
        )
        for photo, content in zip(output.photos, contents, strict=True)
        if content
    )
    write_text(path, "".join(f"{line}\n" for line in lines))
