"""From the paths that a user names to raw annotations, in whichever format they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from operator import attrgetter
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, folders_below, is_file
from deixis.data.dataset import Dataset, Problem
from deixis.data.formats import (
    coco,
)
from deixis.data.formats.base import Kind, Search, Writer
from deixis.data.media.photos import list_files, list_media
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.reading.archives import is_zip, unpacked
from deixis.data.reading.assembly import assemble
from deixis.data.reading.discovery import FORMATS, NoAnnotationsError, innermost, read_found_in, read_named
from deixis.data.reading.layout import is_photo
from deixis.data.reading.unlabelled import take_unlabelled
from deixis.data.splitting.splits import ALL_TRAIN, Splitting

_PARTS = attrgetter("parts")
"""Local paths and those in buckets can't be compared with each other."""


@dataclass(frozen=True)
class Data:
    """What some paths hold, before it is checked against the photos."""

    annotations: list[Annotations]
    """For `Assembly`. Each has its `path`, its `format` and its `notes`."""
    kind: Kind
    unlabelled: Sequence[Path] = ()
    """Read only `for_detector`: the photos of which nobody has said what they show."""

    @property
    def has_sentences(self) -> bool:
        return any(raw.all_sentences() for each in self.annotations for raw in each.photos)

    @property
    def formats(self) -> list[str]:
        """Their names for people."""
        return list(dict.fromkeys(each.format for each in self.annotations))


def writers_of(kind: Kind) -> dict[str, Writer]:
    """The formats that such data can be written in, by name."""
    return {name: format for name, format in FORMATS.items() if kind == format.KIND and isinstance(format, Writer)}


def read_data(
    paths: Sequence[Path],
    kind: Kind | None = None,
    photo_folder: Path | None = None,
    lower_case: bool = False,
    for_writing: bool = False,
    for_detector: bool = False,
) -> Data:
    """Reads folders, files and zips in any of `FORMATS`, in one order whatever theirs. A file named twice counts once.

    Without a `kind`, the data decides. Photos are looked for in `photo_folder`, or else around the annotations.
    Classes are spelt as in the files, except that `lower_case` lowers those in tables of phrases.
    `for_detector` sets the unlabelled photos apart, and lets some of the folders hold nothing else.
    """
    named: dict[Path, list[Path]] = defaultdict(list)
    results: list[tuple[Kind, Annotations]] = []
    searched: list[tuple[Search, list[Annotations]]] = []
    bare: list[NoAnnotationsError] = []

    def search_of(folder: Path, beside: Path | None = None, is_named: bool = False) -> Search:
        search = Search(folder, photo_folder, beside)
        search.is_named, search.lower_case, search.for_writing = is_named, lower_case, for_writing
        return search

    for path in sorted(set(map(absolute, paths)), key=_PARTS):
        if not path.exists():
            raise DeixisError(f"{path} does not exist. Give a folder of data, an annotation file or a zip.")
        if path.is_dir():
            search = search_of(innermost(path))
        elif is_file(path) and is_zip(path):
            search = search_of(innermost(unpacked(path)), path.parent)
        else:
            named[path.parent].append(path)
            continue
        try:
            results += (its_own := read_found_in(search, kind, path, len(paths) == 1))
        except NoAnnotationsError as error:
            if not (for_detector and any(map(is_photo, search.files))):
                raise
            its_own, bare = [], [*bare, error]
        searched.append((search, [each for _, each in its_own]))
    for folder, its_files in named.items():
        results += read_named(its_files, search_of(folder, is_named=True), kind)

    if bare and not results:
        raise bare[0]
    kinds = {its_kind: annotations.path for its_kind, annotations in results}
    if len(kinds) > 1:
        raise DeixisError(f"{kinds['boxes']} holds boxes and {kinds['captions']} captions. Name data of one kind.")
    unique: dict[tuple[Path, str, int], Annotations] = {}
    for _, each in results:
        if (first := unique.setdefault((each.path, each.format, len(each.photos)), each)) is not each:
            first.paths_read += each.paths_read
    files = sorted(unique.values(), key=lambda each: each.path.parts)
    if for_detector:
        return Data(files, next(iter(kinds)), take_unlabelled(files, searched))
    for each in files:
        each.notes += each.notes_on_unlabelled
    return Data(files, next(iter(kinds)))


def grounding_annotations(paths: Sequence[Path]) -> list[Annotations]:
    """Boxes and the phrases that refer to them, as the papers' recipes take them."""
    return read_data(paths, "boxes", lower_case=True).annotations


def caption_annotations(paths: Sequence[Path]) -> list[Annotations]:
    """Captioned photos or clips."""
    return read_data(paths, "captions").annotations


def read_grounding(paths: Sequence[Path], splitting: Splitting) -> Dataset:
    """Boxes and the phrases that refer to them: checked, pooled and split."""
    return assemble(grounding_annotations(paths), splitting)


def read_captions(paths: Sequence[Path], splitting: Splitting) -> Dataset:
    """Captioned photos or clips: checked, pooled and split."""
    return assemble(caption_annotations(paths), splitting)


def read_boxes(path: Path, photo_folder: Path | None = None, for_writing: bool = False) -> Dataset:
    """Boxes to be described, all as `train`. Photos are looked for in `photo_folder`, or else in the usual places."""
    if photo_folder and not photo_folder.is_dir():
        raise DeixisError(f"{photo_folder} is not a folder. Name the folder that holds the photos of {path}.")
    files = read_data([path], "boxes", photo_folder, for_writing=for_writing).annotations
    # COCO's tools want whole numbers for ids, which only COCO's own files bring, and only one at a time.
    numbers = None if [each.format for each in files] == [coco.TITLE] else (count(1), count(1))
    for each in files:
        each.photos = [_undescribed(raw, numbers) for raw in each.photos]
    return assemble(files, ALL_TRAIN)


def read_folder(folder: Path, suffixes: tuple[str, ...]) -> Dataset:
    """The files in and below it whose names end in `suffixes`, numbered from 1 in order of path."""
    if not (paths := list_files(folder, suffixes)):
        raise DeixisError(f"{folder} holds no photos. Check the path.")
    raws = [RawPhoto(number, path) for number, path in enumerate(paths, 1)]
    return assemble([Annotations(folder, raws)], ALL_TRAIN)


def read_word_folders(folder: Path) -> Dataset:
    """Reads a folder for each word. A folder with photos directly in it is one word's own."""
    folder = absolute(folder)
    media = list_media(folder)
    if not media:
        raise DeixisError(f"{folder} holds no photos or clips. Put each word's in a folder named after it.")
    names = {path: path.relative_to(folder) for path in media}
    loose = [path for path in media if path.parent == folder]
    # A few stray photos among the words' folders don't make it one word's folder.
    is_one_word = len(loose) * 2 >= len(media)
    annotations = Annotations(folder)
    annotations.paths_read += folders_below(folder)
    for path, name in names.items():
        if is_one_word:
            annotations.photos.append(RawPhoto(f"{folder.name}/{name.as_posix()}", path, word=folder.name))
        elif path.parent == folder:
            annotations.problems.append(Problem("photos outside any word's folder", str(path)))
        else:
            annotations.photos.append(RawPhoto(name.as_posix(), path, word=name.parts[0]))
    return assemble([annotations], ALL_TRAIN)


def _undescribed(raw: RawPhoto, numbers: tuple[Iterator[int], Iterator[int]] | None) -> RawPhoto:
    regions = [replace(each, id=next(numbers[1]) if numbers else each.id, sentences=[]) for each in raw.regions]
    return replace(raw, id=next(numbers[0]) if numbers else raw.id, regions=regions, split=None, other_splits=())
