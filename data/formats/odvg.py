"""ODVG, the JSON Lines that Open-GroundingDINO and MMDetection train on. Boxes are corners in pixels.

- A line is one photo with either `detection`, its objects and their classes, or `grounding`, its described regions.
- Written as `SPLIT_od.jsonl`, `label_map.json`, and `SPLIT_vg.jsonl` for phrases, with no masks.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap, zip_longest
from pathlib import Path
from typing import Any

from more_itertools import constrained_batches

from deixis.core.files import write_json, write_text
from deixis.core.text_files import TextLines, parse_json, validate
from deixis.data.annotations import Annotations, RawPhoto, RawSentence
from deixis.data.boxes import bounds, to_dataset_frame
from deixis.data.dataset import LABELLED_SOURCE, Box, Id, Origin, Photo, Sentence
from deixis.data.formats.base import Candidate, Kind, Masks, Output, Search
from deixis.data.set_phrases import SetPhrase

TITLE = "ODVG"
KIND: Kind = "boxes"
PHOTO_FOLDER = "images"
KEEPS_SENTENCES = True
MASKS: Masks = "none"

MOST_CHARACTERS = 600
"""In a caption. Grounding DINO reads 256 tokens, and a rare word takes one for every two or three characters."""

_Corners = tuple[float, float, float, float]
_Sourced = tuple[SetPhrase, str]


@dataclass
class _Object:
    bbox: _Corners | list[_Corners]
    category: str = ""
    label: Id = ""
    phrase: str = ""
    tokens_positive: Any = None
    source: str = ""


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
        lines = {n: validate(parse_json(line, path, n), _Line, path, f"ODVG at line {n}") for n, line in numbered}
        locate = search.photo_finder([line.filename for line in lines.values()], path, annotations)
        for number, line in lines.items():
            size = (line.width, line.height) if line.width and line.height else None
            raw = RawPhoto(line.filename, locate(line.filename), size, split=split)
            described = [each for each in line.grounding.get("regions", []) if isinstance(each, _Object)]
            spans = Counter(str(each.tokens_positive) for each in described if each.tokens_positive)
            for each in [*line.detection.get("instances", []), *described]:
                _add(raw, each, spans[str(each.tokens_positive)] > 1, Origin(str(path), f"line {number}"))
            annotations.photos.append(raw)
        yield annotations


def write(output: Output) -> None:
    """Writes `SPLIT_od.jsonl` with `label_map.json`, and `SPLIT_vg.jsonl` where there are phrases."""
    labels = {name: number for number, name in enumerate(output.class_ids)}
    write_json(output.folder / "label_map.json", {number: name for name, number in labels.items()})
    for split, part in output.by_split().items():
        part = replace(part, name_of=lambda photo: Path(output.name_of(photo)).name)
        _write_lines(output.folder / f"{split}_od.jsonl", part, ((p, _detection(p, labels)) for p in part.photos))
        if any(part.phrases()):
            write_grounding(output.folder / f"{split}_vg.jsonl", part, {})


def write_grounding(path: Path, output: Output, sets: Mapping[Id, Sequence[SetPhrase]]) -> None:
    """Writes every phrase, with each photo's `sets`. A photo has as many lines as its captions need."""
    captions = ((photo, some) for photo in output.photos for some in _captions(photo, sets.get(photo.id, ())))
    _write_lines(path, output, ((photo, _grounding(photo, some)) for photo, some in captions))


def _add(raw: RawPhoto, each: _Object, shares_words: bool, origin: Origin) -> None:
    listed = each.bbox if isinstance(each.bbox, list) else [each.bbox]
    for box in (bounds([corners[:2], corners[2:]]) for corners in listed):
        if not (region := next((region for region in raw.regions if region.box == box), None)):
            raw.add_box(box, each.category or str(each.label), origin)
            region = raw.regions[-1]
        if each.phrase and len(listed) == 1 and not shares_words:
            sentence = Sentence(
                f"{region.id}.{len(region.sentences) + 1}", each.phrase, each.source or "odvg", origin=origin
            )
            region.sentences.append(RawSentence(sentence, raw.split))


def _corners(box: Box) -> list[float]:
    return [round(number, 4) for number in (box.x, box.y, box.x + box.width, box.y + box.height)]


def _detection(photo: Photo, labels: dict[str, int]) -> dict[str, Any]:
    found = [{"bbox": _corners(r.box), "label": labels[r.category], "category": r.category} for r in photo.regions]
    return {"detection": {"instances": found}}


def _captions(photo: Photo, sets: Sequence[SetPhrase]) -> Iterator[Sequence[_Sourced]]:
    """A box has one phrase in a caption, or a model would learn to find it twice."""
    said = [[(SetPhrase(each.text, (region,)), each.source) for each in region.sentences] for region in photo.regions]
    rounds = [[phrase for phrase in some if phrase] for some in zip_longest(*said)]
    for plural in (each for each in sets if each.regions):
        taken = ({region.id for phrase, _ in some for region in phrase.regions} for some in rounds)
        free = (some for some, ids in zip(rounds, taken, strict=True) if ids.isdisjoint(r.id for r in plural.regions))
        if (some := next(free, None)) is None:
            rounds.append(some := [])
        some.append((plural, LABELLED_SOURCE))
    # Trainers pass over a line with no box, so what is absent goes among what is there.
    for some in rounds[:1]:
        some[:0] = [(each, LABELLED_SOURCE) for each in sets if not each.regions]
    for some in rounds:
        yield from constrained_batches(some, MOST_CHARACTERS, get_len=lambda each: len(each[0].text) + 3, strict=False)


def _grounding(photo: Photo, phrases: Sequence[_Sourced]) -> dict[str, Any]:
    """The caption is the phrases joined, and `tokens_positive` is where each lies in it.

    A plural has an entry for each box, since Open-GroundingDINO takes no list of boxes.
    """
    caption, regions = "", []
    for (text, meant), source in phrases:
        shared = {"phrase": text, "tokens_positive": [[len(caption), len(caption) + len(text)]], "source": source}
        regions += [{"bbox": _corners(to_dataset_frame(region.box, photo))} | shared for region in meant]
        caption += f"{text} . "
    return {"grounding": {"caption": caption.strip(), "regions": regions}}


def _write_lines(path: Path, output: Output, contents: Iterable[tuple[Photo, dict[str, Any]]]) -> None:
    def line(photo: Photo, content: dict[str, Any]) -> str:
        width, height = (photo.height, photo.width) if photo.box_orientation > 4 else (photo.width, photo.height)
        return json.dumps({"filename": output.name_of(photo), "height": height, "width": width} | content) + "\n"

    write_text(path, "".join(starmap(line, contents)))
