"""What every reader produces: photos with their regions and sentences nested."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, NamedTuple

Id = int | str
"""Ids are opaque and keep the type that their file gave them."""

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")

HIT_IOU = 0.5
"""Two boxes are of one object from this overlap up. Exactly 0.5 counts, as in the Google Refexp toolbox."""

MADE_UP_SOURCES = ("deixis:template", "deixis:absent", "made from boxes", "made from boxes: ordinals")
"""Of sentences that the pipeline adds: to train on, for things that a photo lacks, and two kinds to score on."""
TEMPLATE_SOURCE, ABSENT_SOURCE, MADE_PHRASES, MADE_ORDINALS = MADE_UP_SOURCES

LABELLED_SOURCE = "model-labelled"
"""Of the sentences that `deixis label` writes. Readers name a set after its folder or table, so those take it."""
EDITED_SOURCE = "edited"
"""Of the sentences that people wrote or changed among those."""


def ids_after(taken: Iterable[Id]) -> Iterator[int]:
    """Whole numbers, which is what COCO's tools want, above those that are taken as 7 or as "7"."""
    return count(1 + max((int(each) for each in taken if str(each).isdecimal()), default=0))


class Box(NamedTuple):
    """Pixels, from the top left corner of the photo as a viewer shows it."""

    x: float
    y: float
    width: float
    height: float

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        """Its corners: left, top, right and bottom."""
        return self.x, self.y, self.x + self.width, self.y + self.height

    @property
    def corners(self) -> list[tuple[float, float]]:
        """As points, clockwise from the top left."""
        left, top, right, bottom = self.xyxy
        return [(left, top), (right, top), (right, bottom), (left, bottom)]

    @property
    def centre(self) -> tuple[float, float]:
        """The x and y of its middle."""
        return self.x + self.width / 2, self.y + self.height / 2

    @classmethod
    def from_xyxy(cls, left: float, top: float, right: float, bottom: float) -> "Box":
        """The box with these corners."""
        return cls(left, top, right - left, bottom - top)


class Origin(NamedTuple):
    """Where in the user's files something was read. It is not stored, so that moving a row changes no digest."""

    file: str
    place: str = ""
    """Such as `line 12`, or where lines mean nothing, `annotation 7`."""

    @classmethod
    def of(cls, where: str, file: object) -> "Origin":
        """From the form that messages have: `FILE, line 12`."""
        return cls(str(file), where.removeprefix(f"{file}, "))


class Native(NamedTuple):
    """A record as its own file had it, so that a writer of that format can give back what deixis has no use for.

    Like masks, these are read only by what writes data out again, and they are never stored.
    """

    format: str
    """Its key in `discovery.FORMATS`."""
    record: Any
    """Plain data, which only that format's reader and writer look into."""
    extras: tuple[str, ...] = ()
    """What it holds that other formats lose, as plural nouns to count: `keypoints`, `attributes`."""
    box: Box | None = None
    """Of a region: its box once checked. While the region still has this box, nobody has moved it."""
    detail: str = ""
    """Of a region: its extras as text. Two regions that differ in this are not repeats, even with one box and class."""


@dataclass(frozen=True, slots=True)
class Sentence:
    """A referring expression or a caption, with where it came from."""

    id: Id
    text: str
    source: str
    """The data set that it came from, such as `refcoco+`. Scores are reported for each."""
    subset: str = ""
    """The source's own name for a part of the split, such as `testA`."""
    origin: Origin | None = field(default=None, compare=False, repr=False)
    native: Native | None = field(default=None, compare=False, repr=False)
    own_split: Split | None = field(default=None, compare=False, repr=False)
    """The one that its file gives it. Without one, it follows its photo."""


@dataclass(frozen=True, slots=True)
class Region:
    """A true box. One with no sentences is an object that nobody described."""

    id: Id
    box: Box
    category: str = ""
    sentences: tuple[Sentence, ...] = ()
    origin: Origin | None = field(default=None, compare=False, repr=False)
    mask: str = ""
    """See `data.masks`. It is read only by what writes data out again."""
    native: Native | None = field(default=None, compare=False, repr=False)
    is_crowd: bool = field(default=False, compare=False, repr=False)
    """True only among a photo's `set_aside`."""
    confidence: float | None = field(default=None, compare=False, repr=False)
    """Of a box that a model found, and that is to be written out for people to correct."""

    @property
    def is_as_read(self) -> bool:
        """Whether the numbers in its `native` record still hold, because nobody has moved or resized it."""
        return self.native is not None and self.native.box == self.box


@dataclass(frozen=True, slots=True)
class DetectedBox:
    """A proposed box."""

    box: Box
    category: str = ""
    confidence: float = 1.0


@dataclass(frozen=True, slots=True)
class Photo:
    """A photo or clip, with what one split says about it."""

    id: Id
    path: str
    digest: str
    """SHA-256 of the file."""
    width: int
    height: int
    split: Split
    regions: tuple[Region, ...] = ()
    detections: tuple[DetectedBox, ...] = ()
    captions: tuple[Sentence, ...] = ()
    word: str = ""
    """For a photo from a folder of examples: the one thing known to be in it."""
    is_clip: bool = False
    box_orientation: int = 1
    """The EXIF turn that took the data set's boxes to the viewer's frame; 1 if they were in it already."""
    is_stretched: bool = False
    """Whether it has 16 bits whose levels lie in a narrow band, which decoding stretches."""
    is_drawn: bool = field(default=False, compare=False, repr=False)
    """Whether it is in `val` or `test` by our draw, and not because the data says so."""
    is_unlabelled: bool = False
    """Whether nobody has said what is in it. Any other photo without regions shows nothing."""
    name: str = field(default="", compare=False, repr=False)
    """What its annotations call its file, which a writer keeps where it can."""
    has_split: bool = field(default=True, compare=False, repr=False)
    """False if the data gave it none. `split` then means nothing."""
    other_splits: tuple[Split, ...] = field(default=(), compare=False, repr=False)
    """The earlier splits that the data puts it in too."""
    set_aside: tuple[Region, ...] = field(default=(), compare=False, repr=False)
    """Crowds, and shapes with no area, which no model sees but a writer may keep."""
    native: Native | None = field(default=None, compare=False, repr=False)

    @property
    def cache_key(self) -> str:
        """Caches may hold features of a stretched photo from before it was stretched, under its bare digest."""
        return f"{self.digest}-stretched" if self.is_stretched else self.digest


@dataclass(frozen=True)
class Problem:
    """Something that was set aside or mended, for the report."""

    kind: str
    """A short plural noun phrase that problems are counted under, such as `missing photos`."""
    where: str
    detail: str = ""
    loses_photo: bool = False


@dataclass
class Dataset:
    """Checked photos, and what was noticed or set aside while they were read."""

    photos: list[Photo] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    paths_read: list[str] = field(default_factory=list)
    """Every file and folder that the result depends on, including photos that were missing."""
    class_ids: dict[str, Id] = field(default_factory=dict)
    """The classes that the files list, by name and in their order."""
    notes: list[str] = field(default_factory=list)
    """Whole sentences for the user, about choices that were made in reading it."""
    training_notes: list[str] = field(default_factory=list)
    """Others, for a user who will train on it."""
    natives: list[Native] = field(default_factory=list)
    """What each annotation file holds outside its photos' records, such as COCO's licences and categories."""
    spellings: dict[str, str] = field(default_factory=dict)
    """For each class name in the files, the spelling that training merges it into."""
    renames: dict[str, str] = field(default_factory=dict)
    """The new name of each class that has been given one, which its `natives` still have by the old."""
