"""ODVG, the JSON Lines that Open-GroundingDINO and MMDetection train on. Boxes are corners in pixels.

- A line is one photo with either `detection`, its objects and their classes, or `grounding`, its described regions.
  A `label_map.json` beside the file names the labels.
- Written as `SPLIT_od.jsonl`, `label_map.json`, and `SPLIT_vg.jsonl` for phrases, with no masks. With no split, `SPLIT`
  is `default`.
- From ODVG, each line keeps its caption, its labels, its phrases for several boxes and its other fields. A phrase that
  was edited is replaced in its caption, and new phrases get new lines.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap, zip_longest
from pathlib import Path
from typing import Any

from more_itertools import constrained_batches

from deixis.core.files import write_json, write_text
from deixis.core.storage import is_file
from deixis.core.text_files import TextLines, parse_json, read_json, validate
from deixis.data.boxes import dataset_size, format_box
from deixis.data.dataset import LABELLED_SOURCE, Id, Native, Origin, Photo, Problem, Region, Sentence, Split
from deixis.data.formats.base import CandidateFile, Capacity, Kind, Output, Search
from deixis.data.formats.odvg_lines import EditedLines, Line, box_in, corners_of
from deixis.data.formats.shapes import present
from deixis.data.phrases.made import MadePhrase
from deixis.data.reading.annotations import Annotations, RawPhoto, RawSentence

TITLE = "ODVG"
KIND: Kind = "boxes"
CAPACITY = Capacity(phrases=True)

MOST_CHARACTERS = 600
"""In a caption. Grounding DINO reads 256 tokens, and a rare word takes one for every two or three characters."""

_LABEL_MAP = "label_map.json"
_Corners = tuple[float, float, float, float]
_Sourced = tuple[MadePhrase, str]


@dataclass
class _Object:
    bbox: _Corners | list[_Corners]
    category: str = ""
    label: Id = ""
    phrase: str = ""
    tokens_positive: Any = None
    source: str = ""


@dataclass
class _Detection:
    instances: list[_Object] = field(default_factory=list)


@dataclass
class _Grounding:
    caption: str = ""
    regions: list[_Object] = field(default_factory=list)


@dataclass
class _Line:
    filename: str
    width: int = 0
    height: int = 0
    detection: _Detection = field(default_factory=_Detection)
    grounding: _Grounding = field(default_factory=_Grounding)


def recognise(file: CandidateFile) -> bool:
    """JSON Lines with `detection` or `grounding` objects."""
    is_lines = file.suffix in (".jsonl", ".json") and file.head.lstrip().startswith("{")
    return is_lines and '"filename"' in file.head and bool(re.search(r'"(detection|grounding)"\s*:\s*\{', file.head))


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each line's photo. A phrase for several boxes at once refers to no one of them, so only its boxes are kept.

    A photo's `Native` record is all its lines, from whichever file, each with the boxes and classes that were read.
    """
    results = []
    lines_of: dict[tuple[Path, Split | None], list[Line]] = defaultdict(list)
    for path in files:
        results.append(annotations := Annotations(path, suspected=("fractions",)))
        names = _label_names(annotations)
        records = {n: parse_json(line, path, n) for n, line in enumerate(TextLines(path), 1) if line.strip()}
        lines = {n: validate(record, _Line, path, f"ODVG at line {n}") for n, record in records.items()}
        locate = search.photo_finder([line.filename for line in lines.values()], path, annotations)
        for number, line in lines.items():
            size = (line.width, line.height) if line.width and line.height else None
            raw = RawPhoto(line.filename, locate(line.filename), size, split=search.split_of_file(path))
            for each in (*line.detection.instances, *line.grounding.regions):
                each.category = (each.category or names.get(str(each.label), str(each.label))).strip()
                if isinstance(each.label, int) and each.category:
                    annotations.class_ids.setdefault(each.category, each.label)
            _add_regions(raw, line, Origin(str(path), f"line {number}"), annotations, search)
            if search.for_writing:
                classes = [each.category for each in (*line.detection.instances, *line.grounding.regions)]
                lines_of[raw.path, raw.split].append(Line(records[number], classes))
                raw.name, raw.native = line.filename, Native("odvg", lines_of[raw.path, raw.split], _extras(line))
            annotations.photos.append(raw)
        annotations.class_ids = dict(sorted(annotations.class_ids.items(), key=lambda item: int(item[1])))
    return results


def _label_names(annotations: Annotations) -> dict[str, str]:
    """By label. They are the first of the file's classes."""
    if not is_file(path := annotations.path.with_name(_LABEL_MAP)):
        return {}
    names = validate(read_json(path), dict[int, str], path, "a map from labels to names")
    annotations.paths_read.append(path)
    annotations.class_ids = {name.strip(): label for label, name in names.items()}
    return {str(label): name for label, name in names.items()}


def _extras(line: _Line) -> tuple[str, ...]:
    """A caption that is only the phrases joined says nothing more than they do."""
    words = set(re.findall(r"\w+", line.grounding.caption.lower()))
    in_phrases = set(re.findall(r"\w+", " ".join(each.phrase for each in line.grounding.regions).lower()))
    return present(captions=words - in_phrases)


def _add_regions(raw: RawPhoto, line: _Line, origin: Origin, annotations: Annotations, search: Search) -> None:
    """A box that is listed again is the same object, unless it has another class."""
    spans = Counter(str(each.tokens_positive) for each in line.grounding.regions if each.tokens_positive)
    for each in (*line.detection.instances, *line.grounding.regions):
        listed = each.bbox if isinstance(each.bbox, list) else [each.bbox]
        is_plural = len(listed) > 1 or spans[str(each.tokens_positive)] > 1
        for box in map(box_in, listed):
            same = (r for r in raw.regions if r.box == box and each.category in ("", r.category))
            if not (region := next(same, None)):
                extras = ("phrases for several boxes",) if each.phrase and is_plural else ()
                native = Native("odvg", {"box": box, "class": each.category}, extras) if search.for_writing else None
                raw.add_box(box, each.category, origin, native=native)
                region = raw.regions[-1]
            elif not each.phrase:
                annotations.problems.append(Problem("repeated boxes", ", ".join(origin), format_box(box)))
            if each.phrase and not is_plural:
                id, native = f"{region.id}.{len(region.sentences) + 1}", Native("odvg", each.phrase)
                said = Sentence(id, each.phrase, each.source or "odvg", origin=origin)
                region.sentences.append(
                    RawSentence(replace(said, native=native) if search.for_writing else said, raw.split)
                )


def place(photo: Photo) -> str:
    """Trainers are given one folder for all splits."""
    return f"images/{photo.name}"


def write(output: Output) -> None:
    """Writes `SPLIT_od.jsonl` with `label_map.json`, and `SPLIT_vg.jsonl` where there are phrases."""
    is_round_trip = any(photo.native for photo in output.photos)
    labels = {name: int(id) if is_round_trip else number for number, (name, id) in enumerate(output.class_ids.items())}
    used: set[int] = set()
    for split, part in output.by_split().items():
        part = replace(part, name_of=lambda photo: photo.name)
        files = defaultdict(list)
        for photo in part.photos:
            for content in _contents(photo, labels):
                files["od" if "detection" in content else "vg"].append((photo, content))
                used.update(each.get("label") for each in content.get("detection", {}).get("instances", ()))
        for kind, contents in files.items():
            _write_lines(output.folder / f"{split}_{kind}.jsonl", part, contents)
    # Boxes that only a phrase describes have no class, and need no label.
    if names := {label: name for name, label in labels.items() if name or label in used}:
        write_json(output.folder / _LABEL_MAP, names)


def write_grounding(path: Path, output: Output, sets: Mapping[Id, Sequence[MadePhrase]]) -> None:
    """Writes every phrase, with each photo's `sets`. A photo has as many lines as its captions need."""
    captions = ((photo, some) for photo in output.photos for some in _captions(photo, sets.get(photo.id, ())))
    _write_lines(path, output, ((photo, _grounding(photo, some)) for photo, some in captions))


def _contents(photo: Photo, labels: Mapping[str, int]) -> Iterator[dict[str, Any]]:
    """Its own lines as they now are, and new ones for what those don't hold."""
    own = EditedLines(photo, labels)
    detection = next((line["detection"] for line in own.lines if "detection" in line), None)

    def instances(regions: Iterable[Region]) -> list[dict[str, Any]]:
        return [{"bbox": corners_of(r, photo), "label": labels[r.category], "category": r.category} for r in regions]

    def needs_detection(region: Region) -> bool:
        """A line of phrases has no place for a new class, or for a box without a phrase."""
        class_as_read = region.native.record["class"] if region.native else ""
        return region.category != class_as_read or not (own.holds(region) or region.sentences)

    if detection is not None:
        missing = (r for r in photo.regions if r.id not in own.detected and (not r.native or needs_detection(r)))
        detection["instances"] = [*detection.get("instances", ()), *instances(missing)]
    elif not own.lines or any(map(needs_detection, photo.regions)):
        yield {"detection": {"instances": instances(photo.regions)}}
    yield from own.lines
    regions = (replace(r, sentences=tuple(each for each in r.sentences if not each.native)) for r in photo.regions)
    yield from (_grounding(photo, some) for some in _captions(replace(photo, regions=tuple(regions)), ()))


def _captions(photo: Photo, sets: Sequence[MadePhrase]) -> Iterator[Sequence[_Sourced]]:
    """A box has one phrase in a caption, or a model would learn to find it twice."""
    said = [[(MadePhrase(each.text, (region,)), each.source) for each in region.sentences] for region in photo.regions]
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
    for (text, meant, _), source in phrases:
        shared = {"phrase": text, "tokens_positive": [[len(caption), len(caption) + len(text)]], "source": source}
        regions += [{"bbox": corners_of(region, photo)} | shared for region in meant]
        caption += f"{text} . "
    return {"grounding": {"caption": caption.strip(), "regions": regions}}


def _write_lines(path: Path, output: Output, contents: Iterable[tuple[Photo, dict[str, Any]]]) -> None:
    def line(photo: Photo, content: dict[str, Any]) -> str:
        width, height = dataset_size(photo)
        about = {"filename": output.name_of(photo), "height": height, "width": width}  # First, for `recognise`.
        return json.dumps(about | content | about) + "\n"

    write_text(path, "".join(starmap(line, contents)))
