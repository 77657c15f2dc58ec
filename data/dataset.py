"""What every reader produces: photos with their regions and sentences nested."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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


@dataclass(frozen=True, slots=True)
class Sentence:
    id: Id
    text: str
    source: str
    """The data set that it came from, such as `refcoco+`. Scores are reported for each."""
    subset: str = ""
    """The source's own name for a part of the split, such as `testA`."""
    origin: Origin | None = field(default=None, compare=False, repr=False)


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


@dataclass(frozen=True, slots=True)
class Detection:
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
    detections: tuple[Detection, ...] = ()
    captions: tuple[Sentence, ...] = ()
    word: str = ""
    """For a photo from a folder of examples: the one thing known to be in it."""
    is_clip: bool = False
    box_orientation: int = 1
    """The EXIF turn that took the data set's boxes to the viewer's frame; 1 if they were in it already."""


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
