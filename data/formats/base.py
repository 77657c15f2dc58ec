"""What an annotation format is, and what its reader and writer are given."""

import functools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from more_itertools import collapse

from deixis.core.errors import DeixisError
from deixis.core.text_files import guess_encoding, read_bytes, read_json
from deixis.data.annotations import Annotations
from deixis.data.boxes import bounds
from deixis.data.dataset import SPLITS, Id, Photo, Problem, Region, Sentence, Split
from deixis.data.layout import Layout
from deixis.data.masks import as_text
from deixis.data.photo_search import photo_finder

Kind = Literal["boxes", "captions"]
"""What data holds. Boxes may have sentences."""

Masks = Literal["any", "one polygon each", "none"]
"""Which masks a format can hold."""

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
        self.keeps_masks = False
        """Whether regions get their masks, which training has no use for."""
        self.json = functools.lru_cache(maxsize=2)(lambda path: read_json(path, functools.partial(_mask_as_text, self)))
        """A file's value. Recognising and reading it parse it once."""

    def photo_finder(self, names: Iterable[str], beside: Path, annotations: Annotations) -> Callable[[str], Path]:
        """A function that says where each of `names`, from the file `beside`, is or would be expected."""
        return photo_finder(names, beside, annotations, self)


@dataclass
class Candidate:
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
    """A data set to write."""

    folder: Path
    photos: Sequence[Photo]
    name_of: Callable[[Photo], str]
    """Where a photo is, from `folder`."""
    known_classes: Mapping[str, Id] = field(default_factory=dict)
    """These keep their ids."""
    info: Mapping[str, str] = field(default_factory=dict)
    """For formats that have a place to say where the data is from."""

    @functools.cached_property
    def class_ids(self) -> dict[str, Id]:
        """Of every class, by name: the known ones, and then the others in alphabetical order."""
        known = self.known_classes
        others = sorted({region.category for photo in self.photos for region in photo.regions} - known.keys())
        first_free = 1 + max((int(each) for each in known.values() if str(each).isdecimal()), default=0)
        return {**known, **{name: number for number, name in enumerate(others, first_free)}}

    def by_split(self) -> dict[Split, "Output"]:
        """The part for each split that has photos. Classes have the same ids in all."""
        photos = {split: [photo for photo in self.photos if photo.split == split] for split in SPLITS}
        return {
            split: replace(self, photos=some, known_classes=self.class_ids) for split, some in photos.items() if some
        }

    def phrases(self) -> Iterator[tuple[Photo, Region, Sentence]]:
        """Each sentence about a box."""
        return ((photo, region, each) for photo in self.photos for region in photo.regions for each in region.sentences)


class Format(Protocol):
    """A module in this package, with a row in `sources.FORMATS`."""

    TITLE: str
    KIND: Kind

    def recognise(self, file: Candidate) -> bool:
        """Whether the file's content is in this format."""

    def read(self, files: Sequence[Path], search: Search) -> Iterable[Annotations]:
        """The raw annotations in files that `recognise` has accepted."""


@runtime_checkable
class Writer(Protocol):
    """A module in this package that `deixis convert` can write with."""

    TITLE: str
    PHOTO_FOLDER: str
    """Where the photos go in the output's folder. `{split}` stands for each one's split."""
    KEEPS_SENTENCES: bool
    MASKS: Masks

    def write(self, output: Output) -> None:
        """Writes the annotation files. The photos are in place, upright, and their stems differ."""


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
    """As Python objects, COCO's masks would take gigabytes. Polygons give a box that is missing."""
    polygons = fields.pop("segmentation", None)
    if search.keeps_masks and polygons not in (None, [], [[]], {}, ""):
        fields["segmentation"] = as_text(polygons)
    if polygons and isinstance(polygons, list) and not fields.get("bbox"):
        with suppress(TypeError, ValueError):  # The missing box is then reported, with its place.
            numbers = list(collapse(polygons))
            fields["bbox"] = bounds(zip(numbers[::2], numbers[1::2], strict=True))
    return fields
