"""What an annotation file claims, before it is checked against the photos and pooled with others."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from deixis.core.on_disk import DiskList
from deixis.data.boxes import Convention
from deixis.data.dataset import Box, DetectedBox, Id, Native, Origin, Problem, Sentence, Split
from deixis.data.media.photos import PhotoInfo


class RawSentence(NamedTuple):
    """A sentence, and the split that its file puts it in."""

    sentence: Sentence
    split: Split | None


@dataclass(slots=True)
class RawRegion:
    """An object as a file gives it. Its box may still be out of bounds or empty."""

    id: Id
    box: Box
    category: str = ""
    is_crowd: bool = False
    sentences: list[RawSentence] = field(default_factory=list)
    origin: Origin | None = field(default=None, compare=False)
    mask: str = ""
    native: Native | None = field(default=None, compare=False)


@dataclass
class RawPhoto:
    """A photo as a file gives it. It may be missing, or of another size than is declared."""

    id: Id
    path: Path
    declared_size: tuple[int, int] | None = None
    """The width and height that the boxes refer to, if the file says."""
    regions: list[RawRegion] = field(default_factory=list)
    detections: list[DetectedBox] = field(default_factory=list)
    captions: list[RawSentence] = field(default_factory=list)
    word: str = ""
    split: Split | None = None
    """Of the photo itself, and of its sentences if none of them has one."""
    other_splits: tuple[Split, ...] = ()
    """Where the files put it in more than one, which is a leak."""
    group: str = ""
    """Photos of one group, such as the clips of one video, are dealt into the same split."""
    full_scale: float | None = None
    """Where boxes are not in pixels, the number that stands for the photo's whole side: 1 or 100."""
    name: str = field(default="", compare=False)
    """What its annotations call its file, if that is more than the file's last name."""
    native: Native | None = field(default=None, compare=False)
    is_upright: bool = False
    """Whether its boxes refer to the photo as a viewer shows it, even if `declared_size` is the stored one."""
    set_aside: list[RawRegion] = field(default_factory=list, compare=False)
    """Checking moves crowds and shapes with no area here, for data that will be written out again."""

    def add_box(
        self, box: Box, category: str, origin: Origin | None = None, mask: str = "", native: Native | None = None
    ) -> None:
        """Adds a region whose id follows from the photo's."""
        id = f"{self.id}#{len(self.regions) + 1}"
        self.regions.append(RawRegion(id, box, category.strip(), origin=origin, mask=mask, native=native))

    def all_sentences(self) -> list[RawSentence]:
        return [*self.captions, *(said for region in self.regions for said in region.sentences)]


@dataclass
class Annotations:
    """The raw annotations of one file, or of a folder that has a file for each photo."""

    path: Path
    photos: list[RawPhoto] | DiskList[RawPhoto] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    paths_read: list[Path] = field(default_factory=list)
    """Besides `path` and the photos."""
    class_ids: dict[str, Id] = field(default_factory=dict)
    """The classes that the files list, by name and in their order."""
    format: str = ""
    """Its name for people, such as `Pascal VOC`."""
    notes: list[str] = field(default_factory=list)
    """Whole sentences for the user, about choices that the reader made."""
    unlabelled: list[Path] = field(default_factory=list)
    """Those of `photos` that the files neither give a box nor mark as empty."""
    notes_on_unlabelled: list[str] = field(default_factory=list)
    """What becomes of these, and of the photos that are left out, except in training a detector."""
    suspected: tuple[Convention, ...] = ("fractions", "corners")
    """What the format or the header leaves open. Boxes that look like one of these are refused."""
    native: Native | None = None
    """What the files hold outside their photos' records."""


@dataclass
class CheckedPhoto:
    """A raw photo whose file is sound, with its boxes inside the photo as a viewer shows it."""

    raw: RawPhoto
    info: PhotoInfo
    box_orientation: int
