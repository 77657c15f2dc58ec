"""From the paths that a user names to raw annotations, in whichever format they are."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, folders_below
from deixis.data.annotations import Annotations, RawPhoto
from deixis.data.assembly import assemble
from deixis.data.dataset import Dataset, Problem
from deixis.data.formats import caption_table, coco, coco_captions, gref, refer, table
from deixis.data.formats.base import Candidate, Format, Kind, Search
from deixis.data.photos import is_visible, list_files, list_media
from deixis.data.splits import ALL_TRAIN, Splitting

FORMATS: dict[str, Format] = {
    "refer": refer,
    "gref": gref,
    "coco": coco,
    "table": table,
    "coco-captions": coco_captions,
    "caption-table": caption_table,
}
"""A file is in the first that recognises it."""

_PARTS = attrgetter("parts")
"""Local paths and those in buckets can't be compared with each other."""


def read_annotations(paths: Sequence[Path], kind: Kind, photo_folder: Path | None = None) -> list[Annotations]:
    """What is at each path, in one order whatever theirs. A file named twice counts once."""
    files: dict[Path, Annotations] = {}
    search = Search(photo_folder)
    for path in sorted(set(map(absolute, paths)), key=_PARTS):
        if not path.exists():
            raise DeixisError(f"{path} does not exist. Give a folder of data or an annotation file.")
        format, found = _in_folder(path, kind) if path.is_dir() else (_format_of(Candidate(path, search), kind), [path])
        for annotations in format.read(found, search):
            annotations.format = format.TITLE
            files.setdefault(annotations.path, annotations).paths_read.extend(
                [path, *([annotations.path.parent] if path.is_dir() else [])]
            )
    return [files[path] for path in sorted(files, key=_PARTS)]


def grounding_annotations(paths: Sequence[Path]) -> list[Annotations]:
    """Boxes and the phrases that refer to them."""
    return read_annotations(paths, "boxes")


def caption_annotations(paths: Sequence[Path]) -> list[Annotations]:
    """Captioned photos or clips."""
    return read_annotations(paths, "captions")


def read_grounding(paths: Sequence[Path], splitting: Splitting) -> Dataset:
    """Boxes and the phrases that refer to them: checked, pooled and split."""
    return assemble(read_annotations(paths, "boxes"), splitting)


def read_captions(paths: Sequence[Path], splitting: Splitting) -> Dataset:
    """Captioned photos or clips: checked, pooled and split."""
    return assemble(read_annotations(paths, "captions"), splitting)


def read_boxes(path: Path, photo_folder: Path | None = None) -> Dataset:
    """Boxes to be described, all as `train`. Photos are looked for in `photo_folder`, or else in the usual places."""
    if photo_folder and not photo_folder.is_dir():
        raise DeixisError(f"{photo_folder} is not a folder. Name the folder that holds the photos of {path}.")
    return assemble(read_annotations([path], "boxes", photo_folder), ALL_TRAIN)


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


def _format_of(file: Candidate, kind: Kind) -> Format:
    for format in FORMATS.values():
        if kind == format.KIND and format.recognise(file):
            return format
    raise DeixisError(f"{file.path} holds no {kind} in a format that deixis reads. See docs/data.md.")


def _in_folder(folder: Path, kind: Kind) -> tuple[Format, list[Path]]:
    """The folder's own annotations, or else the public sets one level down."""
    places: list[tuple[Format, Callable[[Path], list[Path]], list[Path]]]
    if kind == "captions":
        places = [(coco_captions, coco_captions.find, [folder]), (caption_table, table.find, [folder])]
    else:
        below = sorted(child for child in folder.iterdir() if is_visible(child.name) and child.is_dir())
        # G-Ref splits the same photos another way, so it joins RefCOCO only when the user names it.
        places = [(each, each.find, folders) for folders in ([folder], below) for each in (refer, gref)]
        places.append((table, table.find, [folder]))
    for format, find, folders in places:
        if files := [path for each in folders for path in find(each)]:
            return format, files
    raise DeixisError(f"{folder} holds no {kind}. Give the folder that has the annotations, or the file itself.")
