"""What an annotation format is, and what its reader and writer are given."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from deixis.core.text_files import read_json
from deixis.data.annotations import Annotations
from deixis.data.dataset import Id, Photo, Region, Sentence

Kind = Literal["boxes", "captions"]
"""What data holds. Boxes may have sentences."""


class Search:
    """What the readers of one data set share."""

    def __init__(self, photo_folder: Path | None = None) -> None:
        self.photo_folder = photo_folder
        """Where the user says that the photos are."""
        self.json = functools.lru_cache(maxsize=2)(lambda path: read_json(path, _without_mask))
        """A file's value. Recognising and reading it parse it once."""


@dataclass
class Candidate:
    """A file that may hold annotations."""

    path: Path
    search: Search

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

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


def _without_mask(fields: dict[str, Any]) -> dict[str, Any]:
    """Nothing reads COCO's masks, and as Python objects they would take gigabytes."""
    fields.pop("segmentation", None)
    return fields
