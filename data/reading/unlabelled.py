"""The photos of a data set that nobody has labelled. They are not photos of nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from deixis.core.files import digest_of
from deixis.data.dataset import Photo
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.reading.assembly import whole_photos
from deixis.data.reading.layout import Layout, is_photo

MOST_UNLABELLED = 5_000
"""Of more, a sample is taken, since each must be read."""


def take_unlabelled(
    files: Sequence[Annotations], folders: Sequence[tuple[Layout, Sequence[Annotations]]]
) -> list[Path]:
    """Takes those that `files` only list out of them, and adds the others in the `folders`, each with its own files.

    Those that the data keeps for `val` or `test` are dropped.
    """
    found: set[Path] = set()
    for each in files:
        if listed := set(each.unlabelled):
            found |= {raw.path for raw in each.photos if raw.path in listed and raw.split in (None, "train")}
            each.photos = [raw for raw in each.photos if raw.path not in listed]
    known = {raw.path for each in files for raw in each.photos} | {path for each in files for path in each.unlabelled}
    for layout, own in folders:
        photos = [path for path in layout.files if is_photo(path)]
        # Masks and previews are named after their photo.
        taken = {raw.path.stem for each in own for raw in each.photos}
        loose = (path for path in photos if path not in known and path.stem not in taken)
        found |= {path for path in loose if layout.split_of(path) in (None, "train")}
        files[0].paths_read += {layout.folder, *(path.parent for path in photos)}
    return sorted(found, key=lambda path: digest_of(path.name, path.parent.name))[:MOST_UNLABELLED]


def as_photos(paths: Sequence[Path], labelled: Iterable[Photo]) -> list[Photo]:
    """In the same order, without those that can't be read and the copies of any other."""
    if not paths:
        return []
    seen, photos = {photo.digest for photo in labelled}, []
    for photo in whole_photos(
        Annotations(paths[0].parent, [RawPhoto(f"unlabelled/{n}", p) for n, p in enumerate(paths)])
    ):
        if photo.digest not in seen:
            seen.add(photo.digest)
            photos.append(replace(photo, is_unlabelled=True))
    return photos
