"""What an annotation format is, and what its reader and writer are given."""

import functools
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from more_itertools import map_reduce

from deixis.core.errors import DeixisError
from deixis.core.text_files import guess_encoding, read_bytes, read_json
from deixis.data.boxes import Point, to_dataset_frame
from deixis.data.dataset import SPLITS, Id, Native, Photo, Problem, Region, Sentence, Split, ids_after
from deixis.data.masks import as_text, move_points
from deixis.data.reading.annotations import Annotations
from deixis.data.reading.layout import Layout
from deixis.data.reading.photo_search import photo_finder

Kind = Literal["boxes", "captions"]
"""What data holds. Boxes may have sentences."""

Masks = Literal["any", "one polygon each", "none"]
"""Which masks a format can hold."""

UNSPLIT = "default"
"""Stands in for the split's name where data has none, as in CVAT's exports."""
NO_AREA = "shapes with no area"
_HEAD_BYTES = 2**14


class Search(Layout):
    """What the readers of one folder, or of the files named in one, share."""

    def __init__(self, folder: Path, photo_folder: Path | None = None, beside: Path | None = None) -> None:
        super().__init__(folder, photo_folder, beside)
        self.is_named = False
        """Whether the user named the files, and not their folder."""
        self.lower_case = False
        """Whether tables of phrases give their classes in lower case."""
        self.for_writing = False
        """Whether records get their masks and their `Native` form, which training has no use for."""
        self.json = functools.lru_cache(maxsize=2)(lambda path: read_json(path, functools.partial(_mask_as_text, self)))
        """A file's value. Recognising and reading it parse it once."""

    def photo_finder(self, names: Iterable[str], beside: Path, annotations: Annotations) -> Callable[[str], Path]:
        """A function that says where each of `names`, from the file `beside`, is or would be expected."""
        return photo_finder(names, beside, annotations, self)


@dataclass
class CandidateFile:
    """A file that may hold annotations."""

    path: Path
    search: Search

    @property
    def is_named(self) -> bool:
        return self.search.is_named

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @functools.cached_property
    def head(self) -> str:
        """Its first lines, or nothing if it isn't text."""
        start = read_bytes(self.path, _HEAD_BYTES)
        with suppress(DeixisError):
            return start.decode(guess_encoding(start, self.path), "replace").lstrip("\ufeff").replace("\r", "\n")
        return ""

    @property
    def xml_root(self) -> str:
        """The name of its first element, if it is an XML file."""
        markup = (
            re.sub(r"<!--.*?-->|<!DOCTYPE[^[>]*(\[.*?\]\s*)?>", "", self.head, flags=re.S)
            if self.suffix == ".xml"
            else ""
        )
        return found.group(1) if (found := re.search(r"<(?:\w+:)?(\w+)", markup)) else ""

    def json(self) -> Any:
        """Its value, or None if it is no JSON file."""
        return self.search.json(self.path) if self.suffix == ".json" else None


@dataclass(frozen=True)
class Output:
    """A data set to write. Its `Native` records are only those that the writer can give back."""

    folder: Path
    photos: Sequence[Photo]
    name_of: Callable[[Photo], str]
    """Where a photo is, from `folder`."""
    known_classes: Mapping[str, Id] = field(default_factory=dict)
    """These keep their ids."""
    info: Mapping[str, str] = field(default_factory=dict)
    """For formats that have a place to say where the data is from."""
    natives: Sequence[Native] = ()
    """What the data's own files hold outside their photos' records."""
    left_out: Counter[str] = field(default_factory=Counter)
    """The writer counts here what it has no place for, by a plural noun such as `photos without phrases`."""
    notes: list[str] = field(default_factory=list)
    """The writer adds whole sentences here, about anything else that it had to change."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """As in `Dataset`."""

    @functools.cached_property
    def class_ids(self) -> dict[str, Id]:
        """Of every class, by name: the known ones, and then the others in alphabetical order."""
        known = self.known_classes
        used = {region.category for photo in self.photos for region in (*photo.regions, *photo.set_aside)}
        return {**known, **dict(zip(sorted(used - known.keys()), ids_after(known.values()), strict=False))}

    def by_split(self) -> dict[str, "Output"]:
        """The part for each split that has photos, by its `split_name`. Classes have the same ids in all."""
        photos = map_reduce((view for photo in self.photos for view in in_each_split(photo)), split_name)
        names = (name for name in (*SPLITS, UNSPLIT) if name in photos)
        return {name: replace(self, photos=photos[name], known_classes=self.class_ids) for name in names}

    def phrases(self) -> Iterator[tuple[Photo, Region, Sentence]]:
        """Each sentence about a box."""
        return ((photo, region, each) for photo in self.photos for region in photo.regions for each in region.sentences)


def split_name(photo: Photo) -> str:
    """What to call its split in the name of a file or folder."""
    return photo.split if photo.has_split else UNSPLIT


def in_each_split(photo: Photo) -> list[Photo]:
    """The photo once for each split that the data puts it in, with all its boxes and that split's sentences."""

    def view(split: Split) -> Photo:
        def said(sentences: Iterable[Sentence]) -> tuple[Sentence, ...]:
            return tuple(each for each in sentences if (each.own_split or photo.split) == split)

        regions = tuple(replace(each, sentences=said(each.sentences)) for each in photo.regions)
        return replace(photo, split=split, other_splits=(), regions=regions, captions=said(photo.captions))

    return list(map(view, (*photo.other_splits, photo.split))) if photo.other_splits else [photo]


def points_now(points: Iterable[Point], region: Region, photo: Photo) -> list[Point]:
    """Where points of a region's `Native` record are once its box has moved. All are pixels in the data's frame."""
    assert region.native is not None
    assert region.native.box is not None
    return move_points(points, to_dataset_frame(region.native.box, photo), to_dataset_frame(region.box, photo))


class Format(Protocol):
    """A module in this package, with a row in `discovery.FORMATS`."""

    TITLE: str
    KIND: Kind

    def recognise(self, file: CandidateFile) -> bool:
        """Whether the file's content is in this format."""

    def read(self, files: Sequence[Path], search: Search) -> Iterable[Annotations]:
        """The raw annotations in files that `recognise` has accepted."""


@dataclass(frozen=True)
class Capacity:
    """What a format can hold. The rest is taken out, and counted, before its writer sees the data."""

    phrases: bool = False
    masks: Masks = "none"
    """Of other formats' data. A format's own masks always reach its writer."""
    crowds: bool = False
    confidences: bool = False
    """Whether it can hold a model's predictions."""
    natives: tuple[str, ...] = ()
    """The other formats whose `Native` records the writer can give back too."""
    needs_splits: bool = False
    """If so, a photo with no split is given the one that `deixis train` deals it, unless it came in this format."""
    pairs_by_stem: bool = False
    """Whether a photo's annotations are found by its stem, so that `a.jpg` and `a.png` can't share a folder."""


@runtime_checkable
class Writer(Protocol):
    """A module in this package that `deixis convert` or the page's Export can write with.

    Where a record has a `native`, the writer gives that back, with only the changes that a person made.
    """

    TITLE: str
    KIND: Kind
    CAPACITY: Capacity

    def place(self, photo: Photo) -> str:
        """Where the photo goes in the output's folder. It ends in `photo.name`, if the format can hold that."""

    def write(self, output: Output) -> None:
        """Writes the annotation files. The photos are in place."""


def number_in(text: str | float, where: str) -> float:
    """A number in an XML file, which some tools write with the computer's decimal comma."""
    try:
        if math.isfinite(number := float(str(text).replace(",", "."))):
            return number
    except ValueError:
        pass
    raise DeixisError(f"{where} is {text!r}. Give a number.")


def texts_in(value: Any, where: str, annotations: Annotations) -> list[str]:
    """A JSON value's sentences: itself, or each entry of a list. Anything but text is counted as a problem."""
    entries = value if isinstance(value, list) else [value]
    others = (json.dumps(each)[:80] for each in entries if not isinstance(each, str))
    annotations.problems += [Problem("phrases that are not text", where, each) for each in others]
    return [each for each in entries if isinstance(each, str)]


def counted(count: int, noun: str) -> str:
    """`1 photo`, `1,200 photos`."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"


def _mask_as_text(search: Search, fields: dict[str, Any]) -> dict[str, Any]:
    """As Python objects, COCO's masks would take gigabytes. Training needs one only to find or correct a box.

    One that isn't needed leaves an empty text, which says that there was one.
    """
    mask = fields.pop("segmentation", None)
    is_needed = search.for_writing or "attributes" in fields or not fields.get("bbox")
    if mask not in (None, [], [[]], {}, ""):
        fields["segmentation"] = as_text(mask) if is_needed else ""
    return fields
