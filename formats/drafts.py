"""What an annotation file claims, before it is checked against the photos and pooled with others."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from deixis.formats.dataset import Box, Detection, Id, Problem, Sentence, Split
from deixis.formats.on_disk import DiskList
from deixis.formats.photos import PhotoInfo


class Said(NamedTuple):
    """A sentence, and the split that its file puts it in."""

    sentence: Sentence
    split: Split | None


@dataclass(slots=True)
class RegionDraft:
    id: Id
    box: Box
    category: str = ""
    is_crowd: bool = False
    said: list[Said] = field(default_factory=list)


@dataclass
class PhotoDraft:
    id: Id
    path: Path
    declared_size: tuple[int, int] | None = None
    """The width and height that the boxes refer to, if the file says."""
    regions: list[RegionDraft] = field(default_factory=list)
    detections: list[Detection] = field(default_factory=list)
    captions: list[Said] = field(default_factory=list)
    word: str = ""
    split: Split | None = None
    """Counts only for a photo without sentences."""
    group: str = ""
    """Photos of one group, such as the clips of one video, are dealt into the same split."""

    def all_said(self) -> list[Said]:
        return [*self.captions, *(said for region in self.regions for said in region.said)]


@dataclass
class Annotations:
    """One annotation file's drafts."""

    path: Path
    photos: list[PhotoDraft] | DiskList[PhotoDraft] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    paths_read: list[Path] = field(default_factory=list)
    """Besides `path` and the photos."""


@dataclass
class CheckedPhoto:
    """A draft whose file is sound, with its boxes inside the photo as a viewer shows it."""

    draft: PhotoDraft
    info: PhotoInfo
    box_orientation: int
