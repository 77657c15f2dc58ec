"""A review as a data set again, in any format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from more_itertools import partition

from deixis.api.converting import training_splits, write_as
from deixis.core.errors import DeixisError
from deixis.core.files import read_stored, write_stored
from deixis.core.storage import absolute, location
from deixis.data.classes import renamed
from deixis.data.dataset import Dataset, Photo, Split
from deixis.data.formats.base import counted
from deixis.data.reading.layout import is_within
from deixis.data.reading.sources import writers_of
from deixis.ui.review.edited import edited_photos
from deixis.ui.review.entry import ReviewedPhoto
from deixis.ui.review.sheet import Phrase, counts
from deixis.ui.review.store import Review


def formats_for(review: Review) -> list[dict[str, Any]]:
    writers = writers_of(review.opened.kind).items()
    return [{"name": name, "title": each.TITLE, "phrases": each.CAPACITY.phrases} for name, each in writers]


def export_place(review: Review) -> Path:
    """The start of a folder's name. It is outside the data, which an export would leave in two formats."""
    data = review.data
    if data is None:
        return absolute("reviewed")
    return (data.parent if is_within(Path.cwd(), data) else Path.cwd()) / f"{data.stem}-reviewed"


def export_review(review: Review, to: str, out: Path, with_unreviewed: bool) -> list[str]:
    """Returns lines that say what was written."""
    out = absolute(out)
    if review.data and is_within(out, review.data):
        raise DeixisError(f"{out} is inside the opened data. Choose a folder outside it.")
    entries = chosen(review, with_unreviewed)
    photos, given = edited_photos(review, entries), review.opened.dataset

    def deal(exported: Sequence[Photo]) -> dict[Path, Split]:
        """As the page's training did, or else as `deixis train` does on all the opened data, whichever part this is."""
        earlier = remembered_splits(review)
        splits = training_splits(given.photos) if review.opened.is_annotated else {}
        splits |= {location(each.path): earlier[each.digest] for each in exported if each.digest in earlier}
        others = [each for each in exported if location(each.path) not in splits]
        return training_splits(others) | splits

    paths_read = [*given.paths_read, *(each.path for each in photos)]
    dataset = replace(_with_classes_of(review, given), photos=photos, paths_read=paths_read, notes=[])
    extras = {"sources.json": _sources(entries)}
    lines = write_as(dataset, to, out, origin="a review", kind=review.opened.kind, deal=deal, extras=extras)
    return [*lines, *left_out(review, with_unreviewed)]


def _with_classes_of(review: Review, dataset: Dataset) -> Dataset:
    """A renamed class keeps its number. A removed one stays listed, or the others' numbers would change."""
    listed = {dataset.spellings.get(name, name): name for name in dataset.class_ids}
    renames = {listed[old]: new for old, new in review.classes.renames.items() if new and old in listed}
    return renamed(dataset, None, renames) if renames else dataset


def chosen(review: Review, with_unreviewed: bool) -> list[ReviewedPhoto]:
    wanted = [each for each in review.all() if _is_wanted(each, with_unreviewed)]
    if not wanted:
        raise DeixisError("No photo is accepted yet. Check a photo's labels, then press Enter to accept it.")
    if not (entries := [each for each in wanted if not each.is_unclassed]):
        raise DeixisError("Each of these photos has a box with no class. Give those boxes one, or delete them.")
    return entries


def left_out(review: Review, with_unreviewed: bool) -> list[str]:
    """Sentences about the photos that a person might expect among the `chosen`."""
    wanted, others = map(list, partition(lambda each: not _is_wanted(each, with_unreviewed), review.all()))
    numbers = {
        "edited but not accepted": sum(each.sheet.status == "open" and each.is_edited for each in others),
        "with a box that has no class": sum(each.is_unclassed for each in wanted),
    }
    return [f"Left out: {counted(number, 'photo')} {why}." for why, number in numbers.items() if number]


def _is_wanted(entry: ReviewedPhoto, with_unreviewed: bool) -> bool:
    return entry.sheet.status == "accepted" or (with_unreviewed and entry.sheet.status == "open" and entry.is_labelled)


def remember_splits(review: Review, photos: Sequence[Photo]) -> None:
    """A photo that one round trained on must not be among those that the next round scores both models on."""
    splits = remembered_splits(review) | {photo.digest: photo.split for photo in photos}
    with review.writing():
        write_stored(review.folder / "splits.json", {"splits": splits})


def remembered_splits(review: Review) -> dict[str, Split]:
    """By the photo's digest."""
    return read_stored(path)["splits"] if (path := review.folder / "splits.json").exists() else {}


def _sources(entries: Sequence[ReviewedPhoto]) -> dict[str, Any]:
    """Who made each label, which most formats have no place for."""

    def said(phrases: Mapping[str, Phrase]) -> list[dict[str, str]]:
        return [{"text": p.text, "source": p.source, "status": p.status} for p in phrases.values() if counts(p)]

    def photo(entry: ReviewedPhoto) -> dict[str, Any]:
        boxes = [
            {"box": b.box, "class": b.category, "source": b.source or "data", "phrases": said(b.phrases)}
            for _, b in sorted(entry.sheet.boxes.items())
            if counts(b)
        ]
        captions = {"captions": said(entry.sheet.captions)} if entry.sheet.captions else {}
        return {"photo": entry.name, "status": entry.sheet.status, "boxes": boxes, **captions}

    return {"sources": list(map(photo, entries))}
