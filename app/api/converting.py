"""Writing a data set in another format, or in its own, as that format's tools open it."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from deixis.components.examples import announce
from deixis.core.errors import DeixisError, suggestion
from deixis.core.files import file_digest, lock_folder, mirror_of, read_stored, write_stored
from deixis.core.storage import absolute, copy_file, files_below, in_bucket, location, make_folder, one_or_many, remove
from deixis.data.classes import renamed
from deixis.data.dataset import SPLITS, Dataset, Photo, Split
from deixis.data.formats.base import Kind, Output, Writer, counted, in_each_split, split_name
from deixis.data.media.photos import is_visible
from deixis.data.reading.assembly import as_given
from deixis.data.reading.layout import is_within
from deixis.data.reading.sources import read_data, writers_of
from deixis.data.splitting.by_photo import Item, PhotoSplits
from deixis.data.splitting.splits import Splitting
from deixis.data.writing.fitting import MASKS, PHRASES, Fitted
from deixis.data.writing.photo_copies import PhotoCopies
from deixis.pipeline.recipe_files import load_recipe

WRITERS = writers_of("boxes")

Deal = Callable[[Sequence[Photo]], Mapping[Path, Split]]

_RECORD = ".deixis-convert.json"
"""The digest of each file that a conversion wrote, so that a later one replaces only those."""


def convert(
    data: str | Path | Sequence[str | Path],
    to: str,
    out: str | Path,
    *,
    names: str | Path | None = None,
    rename: Mapping[str, str] | None = None,
    copy: bool = True,
) -> list[str]:
    """Writes the boxes in `data` and copies of their photos into the folder `out`, and returns lines that say so.

    Photos stay in the data's own splits. Where it has none and the format needs some, they are those of `train`.
    `rename` gives classes new names, and so does the file of `names`. Classes with one new name become one.
    `copy` has no effect, since photos are always copied.
    """
    _writer(to, "boxes")
    _earlier_files(out := absolute(out))  # Both before the data, which may take long to read.
    if not (paths := list(map(location, one_or_many(data)))):
        raise DeixisError("There is nothing to convert. Name a folder, an annotation file or a zip.")
    if _unfinished(out).exists():
        with _draft_for(out):  # Clears away what a killed conversion left, which could be read as a part of the data.
            pass
    source = read_data(paths, "boxes", for_writing=True)
    dataset = as_given(source.annotations)
    announce(dataset.problems)
    if not dataset.photos:
        raise DeixisError(f"No photo of {paths[0]} can be used. Mend what is listed above.")
    if names or rename:
        dataset = renamed(dataset, location(names) if names else None, rename or {})
    return write_as(dataset, to, out, origin=", ".join(source.formats))


def check_predictions(to: str, out: Path, sources: Sequence[Path]) -> None:
    """Refuses what `write_predictions` would, for photos that are in `sources`."""
    if to.lower() not in (takers := [name for name, each in WRITERS.items() if each.CAPACITY.confidences]):
        raise DeixisError(f"--to can't be {to!r}. {suggestion(to, takers)}")
    if around := next((each for each in sources if is_within(absolute(out), absolute(each))), None):
        raise DeixisError(f"{out} is in {around}, where its copies would pass for more photos. Choose another --out.")
    _earlier_files(absolute(out))


def write_predictions(dataset: Dataset, to: str, out: Path) -> list[str]:
    """Of a data set whose regions have confidences. They are for people to correct, so no split is drawn."""
    check_predictions(to, out, [])
    has_split = WRITERS[to.lower()].CAPACITY.needs_splits
    photos = [replace(photo, has_split=has_split, is_unlabelled=True) for photo in dataset.photos]
    return write_as(replace(dataset, photos=photos), to, out, origin="model-labelled predictions")


def write_as(
    dataset: Dataset,
    to: str,
    out: Path,
    *,
    origin: str,
    kind: Kind = "boxes",
    deal: Deal | None = None,
    extras: Mapping[str, Any] = {},
) -> list[str]:
    """The writing half of `convert`. `origin` says in a few words what the data set was read from.

    `deal` stands in for `training_splits`, and `extras` are more JSON files to write, by name.
    """
    writer, out = _writer(to, kind), absolute(out)
    earlier = _earlier_files(out)
    if inside := next((path for path in map(location, dataset.paths_read) if is_within(path, out)), None):
        raise DeixisError(f"{inside} is part of the data, and is in {out}. Give --out another folder.")
    notes = list(dataset.notes)
    unsplit = [photo for photo in dataset.photos if not photo.has_split]
    came_unsplit = any(photo.native and photo.native.format == to.lower() for photo in unsplit)
    if writer.CAPACITY.needs_splits and unsplit and not came_unsplit:
        dataset = replace(dataset, photos=_with_splits(dataset.photos, (deal or training_splits)(dataset.photos)))
        notes.append(f"{writer.TITLE} needs splits, so photos with none got those of `deixis train`: {len(unsplit):,}.")

    fitted = Fitted(dataset, to.lower(), writer.CAPACITY)
    with _draft_for(out) as draft:  # Nothing in `out` changes until all is written.
        copies = PhotoCopies(fitted.photos, draft, writer)
        info = {"description": f"Converted from {origin} by deixis"}
        output = Output(
            draft,
            copies.photos,
            copies.place_of,
            fitted.class_ids,
            info,
            fitted.natives,
            fitted.left_out,
            renames=dataset.renames,
        )
        writer.write(output)
        for name, content in extras.items():
            write_stored(draft / name, content)
        _replace(out, earlier, draft)

    boxes = counted(sum(len(photo.regions) for photo in output.photos), "box")
    captions = counted(sum(len(photo.captions) for photo in output.photos), "caption")
    labels = boxes if kind == "boxes" else captions
    lines = [f"Wrote {_photo_counts(output.photos)} and {labels} from {origin} to {out} as {writer.TITLE}."]
    lines += [*notes, *fitted.notes, *output.notes, *_losses(writer, fitted)]
    if copies.redrawn:
        redrawn = counted(copies.redrawn, "photo")
        lines.append(f"Saved anew as an upright JPEG or PNG, being turned by EXIF or of a rare type: {redrawn}.")
    if copies.renamed:
        some = "{}, such as {} to {}".format(counted(len(copies.renamed), "photo"), *copies.renamed[0])
        lines.append(f"Renamed, since {writer.TITLE} can't hold the name or another photo has it: {some}.")
    if lost := sum(problem.loses_photo for problem in dataset.problems):
        lines.append(f"Set aside: {counted(lost, 'photo')}.")
    return lines


def training_splitting() -> Splitting:
    """How `deixis train` splits boxes, with sentences or without."""
    return load_recipe("refexp-classes").data.splitting


def training_splits(photos: Sequence[Photo]) -> dict[Path, Split]:
    """The split that `deixis train` would give each of these photos, by path."""
    return PhotoSplits(Item.of_trainable(photos), training_splitting()).of


def _with_splits(photos: Sequence[Photo], dealt: Mapping[Path, Split]) -> list[Photo]:
    return [
        photo if photo.has_split else replace(photo, split=dealt.get(location(photo.path), "train"), has_split=True)
        for photo in photos
    ]


def _photo_counts(photos: Sequence[Photo]) -> str:
    splits = Counter(split_name(view) for photo in photos for view in in_each_split(photo))
    parts = [f"{splits[each]:,} {each}" for each in SPLITS] if any(splits[each] for each in SPLITS) else []
    if unsplit := sum(not photo.has_split for photo in photos):
        parts.append(f"{unsplit:,} with no split" if parts else "no split")
    return f"{counted(len(photos), 'photo')} ({', '.join(parts)})"


def _losses(writer: Writer, fitted: Fitted) -> Iterator[str]:
    """A line for each kind of thing that the format can't hold."""
    keepers = {
        PHRASES: [name for name, each in WRITERS.items() if each.CAPACITY.phrases],
        MASKS: [name for name, each in WRITERS.items() if each.CAPACITY.masks == "any"],
    }
    for things, count in (+fitted.left_out).items():
        is_choosy = things == MASKS and writer.CAPACITY.masks == "one polygon each"
        lack = "takes masks only if every object is one polygon" if is_choosy else f"has no place for {things}"
        advice = f" These keep them: {', '.join(keepers[things])}." if things in keepers else ""
        yield f"{writer.TITLE} {lack}, so {count:,} {'is' if count == 1 else 'are'} left out.{advice}"
    for (things, owner), count in fitted.lost_extras.items():
        yield f"{writer.TITLE} is written without the {things} of {counted(count, owner)}."


def _writer(name: str, kind: Kind) -> Writer:
    if (writer := writers_of(kind).get(name.lower())) is None:
        raise DeixisError(f"--to can't be {name!r}. {suggestion(name, writers_of(kind))}")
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


def _unfinished(out: Path) -> Path:
    return mirror_of(out / "draft") if in_bucket(out) else out.resolve().with_name(f"{out.name}.deixis-unfinished")


@contextmanager
def _draft_for(out: Path) -> Iterator[Path]:
    """An empty folder on `out`'s disk. A kill leaves it in plain sight, and the next conversion to `out` removes it."""
    with lock_folder(folder := _unfinished(out), "conversion"):
        try:
            remove(folder / "files")
            make_folder(folder / "files")
            yield folder / "files"
        finally:
            remove(folder)


def _replace(out: Path, earlier: Sequence[str], draft: Path) -> None:
    """The record comes before the files, so that a conversion that is cut off can be run again."""
    names = list(files_below(draft))
    write_stored(draft / _RECORD, {"files": {name: file_digest(draft / name) for name in names}})
    for name in earlier:
        remove(out / name)
    for folder in sorted({out / above for name in earlier for above in PurePosixPath(name).parents[:-1]}, reverse=True):
        if not in_bucket(folder) and not any(folder.iterdir()):
            folder.rmdir()
    for name in (_RECORD, *names):
        make_folder((out / name).parent)
        copy_file(draft / name, out / name) if in_bucket(out) else shutil.move(draft / name, out / name)
