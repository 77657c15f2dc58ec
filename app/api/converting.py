"""Writing a data set in another format, as that format's own tools open it."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from deixis.components.examples import DataSettings, announce
from deixis.core.errors import DeixisError, suggestion
from deixis.core.files import file_digest, read_stored, write_stored
from deixis.core.progress import progress
from deixis.core.storage import absolute, copy_file, files_below, in_bucket, location, make_folder, one_or_many, remove
from deixis.data.assembly import assemble
from deixis.data.dataset import SPLITS, Dataset, Id, Photo
from deixis.data.formats.base import Output, Writer, counted
from deixis.data.layout import is_within
from deixis.data.masks import polygons_in, turn_mask
from deixis.data.photos import is_visible, plain_photo
from deixis.data.sources import FORMATS, read_data

WRITERS = {name: format for name, format in FORMATS.items() if isinstance(format, Writer)}

_RECORD = ".deixis-convert.json"
"""The digest of each file that a conversion wrote, so that a later one replaces only those."""
_NO_CLASS = "object"


def convert(data: str | Path | Sequence[str | Path], to: str, out: str | Path, *, copy: bool = False) -> list[str]:
    """Writes the boxes in `data` and their photos into the folder `out`, and returns lines that say what was done.

    Splits are those that training on `data` would use. Without `copy`, photos are hard links where that is possible.
    """
    _writer(to)
    _earlier_files(absolute(out))  # Both before the data, which may take long to read.
    if not (paths := list(map(location, one_or_many(data)))):
        raise DeixisError("There is nothing to convert. Name a folder, an annotation file or a zip.")
    source = read_data(paths, "boxes", keeps_masks=True)
    dataset = assemble(source.annotations, DataSettings().splitting)
    announce(dataset.problems)
    if not dataset.photos:
        raise DeixisError(f"No photo of {paths[0]} can be used. Mend what is listed above.")
    return write_as(dataset, to, location(out), origin=", ".join(source.formats), copy=copy)


def write_as(
    dataset: Dataset, to: str, out: Path, *, origin: str, copy: bool = False, extras: Mapping[str, Any] = {}
) -> list[str]:
    """The writing half of `convert`. `origin` says in a few words what the data set was read from.

    `extras` are more JSON files to write, by name.
    """
    writer, out = _writer(to), absolute(out)
    earlier = _earlier_files(out)
    if inside := next((path for path in map(location, dataset.paths_read) if is_within(path, out)), None):
        raise DeixisError(f"{inside} is part of the data, and is in {out}. Give --out another folder.")

    masks = [region.mask for photo in dataset.photos for region in photo.regions]
    keeps_masks = writer.MASKS == "any" or (writer.MASKS == "one polygon each" and all(map(_is_one_polygon, masks)))
    make_folder(out.parent)
    # Nothing in `out` changes until all is written. A draft on the same disk can hold links, and be moved.
    with tempfile.TemporaryDirectory(prefix=".deixis-", dir=None if in_bucket(out) else out.parent) as draft:
        photos = _renumbered(dataset.photos, names_all=not writer.KEEPS_SENTENCES, keeps_masks=keeps_masks)
        names, redrawn = _place_photos(photos, Path(draft), writer, copy)
        info = {"description": f"Converted from {origin} by deixis"}
        writer.write(Output(Path(draft), photos, lambda photo: names[photo.id], _class_ids(dataset), info))
        for name, content in extras.items():
            write_stored(Path(draft, name), content)
        _replace(out, earlier, Path(draft))

    splits = Counter(photo.split for photo in photos)
    regions = [region for photo in photos for region in photo.regions]
    lines = [
        f"Wrote {counted(len(photos), 'photo')} ({', '.join(f'{splits[each]:,} {each}' for each in SPLITS)}) and "
        f"{counted(len(regions), 'box')} from {origin} to {out} as {writer.TITLE}.",
        *dataset.notes,
    ]
    if (sentences := sum(len(region.sentences) for region in regions)) and not writer.KEEPS_SENTENCES:
        keepers = ", ".join(name for name, each in WRITERS.items() if each.KEEPS_SENTENCES)
        lines.append(f"{writer.TITLE} has no place for phrases, so {sentences:,} are left out. These have: {keepers}.")
    if not keeps_masks and (left_out := sum(map(bool, masks))):
        lack = "has no place for masks" if writer.MASKS == "none" else "takes masks only if every object is one polygon"
        keepers = ", ".join(name for name, each in WRITERS.items() if each.MASKS == "any")
        lines.append(f"{writer.TITLE} {lack}, so {left_out:,} are left out. These keep them: {keepers}.")
    if redrawn:
        lines.append(f"Saved anew, being turned by EXIF or of a rare type: {counted(redrawn, 'photo')}.")
    if lost := sum(problem.loses_photo for problem in dataset.problems):
        lines.append(f"Set aside: {counted(lost, 'photo')}.")
    return lines


def _is_one_polygon(mask: str) -> bool:
    return [len(polygon) > 2 for polygon in polygons_in(mask)] == [True]


def _writer(name: str) -> Writer:
    if (writer := WRITERS.get(name.lower())) is None:
        raise DeixisError(f"--to can't be {name!r}. {suggestion(name, WRITERS)}")
    return writer


def _earlier_files(out: Path) -> list[str]:
    """Those of an earlier conversion. Any other file, or one that has been changed since, is the user's own."""
    if out.is_file():
        raise DeixisError(f"{out} is a file. Give --out a new or empty folder.")
    written = read_stored(out / _RECORD)["files"] if (out / _RECORD).exists() else {}
    names = [name for name in files_below(out) if all(map(is_visible, name.split("/")))]
    for name in names:
        if name not in written or written[name] != file_digest(out / name):
            raise DeixisError(f"{out} holds other files, such as {name}. Give --out a new or empty folder.")
    return names


def _renumbered(photos: Iterable[Photo], names_all: bool, keeps_masks: bool) -> list[Photo]:
    """Upright, and with whole numbers for ids, which other tools expect. Ids that already are stay as they are."""
    photos = list(photos)
    keeps = all(isinstance(each, int) for photo in photos for each in (photo.id, *(box.id for box in photo.regions)))
    boxes, unnamed = count(1), _NO_CLASS if names_all else ""
    return [
        replace(
            photo,
            id=photo.id if keeps else number,
            box_orientation=1,
            regions=tuple(
                replace(
                    each,
                    id=each.id if keeps else next(boxes),
                    category=each.category or unnamed,
                    mask=turn_mask(each.mask, photo.box_orientation, (photo.width, photo.height))
                    if keeps_masks
                    else "",
                )
                for each in photo.regions
            ),
        )
        for number, photo in enumerate(photos, 1)
    ]


def _class_ids(dataset: Dataset) -> dict[str, Id]:
    """In the source's order. Its ids are kept if they count from 1, since COCO's tools take 0 for no object."""
    keeps = all(isinstance(each, int) and each > 0 for each in dataset.class_ids.values())
    return dataset.class_ids if keeps else {name: number for number, name in enumerate(dataset.class_ids, 1)}


def _place_photos(photos: Sequence[Photo], folder: Path, writer: Writer, copy: bool) -> tuple[dict[Id, str], int]:
    """Returns each one's name from `folder`, by id, and how many had to be saved anew."""
    names: dict[Id, str] = {}
    stems, redrawn = set(), 0
    for photo in progress("Placing photos", photos, unit="photo"):
        source = location(photo.path)
        suffix, content = plain_photo(source)
        stem = "_".join(source.stem.encode(errors="replace").decode().split())  # Lists are split at spaces.
        stem = next(each for n in count(1) if (each := stem if n == 1 else f"{stem}_{n}").casefold() not in stems)
        stems.add(stem.casefold())
        names[photo.id] = f"{writer.PHOTO_FOLDER.format(split=photo.split)}/{stem}{suffix}"
        make_folder((target := folder / names[photo.id]).parent)
        if content:
            redrawn += 1
            target.write_bytes(content)
        elif not (copy or in_bucket(source)):
            with suppress(OSError):  # It is on another disk, or another user's.
                os.link(source.resolve(), target)
        if not target.exists():
            copy_file(source, target)
    return names, redrawn


def _replace(out: Path, earlier: Sequence[str], draft: Path) -> None:
    """The record comes before the files, so that a conversion that is cut off can be run again."""
    for name in earlier:
        remove(out / name)
    for folder in sorted({out / above for name in earlier for above in PurePosixPath(name).parents[:-1]}, reverse=True):
        if not in_bucket(folder) and not any(folder.iterdir()):
            folder.rmdir()
    names = list(files_below(draft))
    write_stored(out / _RECORD, {"files": {name: file_digest(draft / name) for name in names}})
    for name in names:
        make_folder((out / name).parent)
        copy_file(draft / name, out / name) if in_bucket(out) else shutil.move(draft / name, out / name)
