"""A review as a data set again: to be written in any format, or trained on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from deixis.api.converting import WRITERS, write_as
from deixis.components.examples import DataSettings
from deixis.core.errors import DeixisError
from deixis.core.files import read_stored, write_stored
from deixis.core.storage import absolute, location
from deixis.data.annotations import CheckedPhoto, RawPhoto, RawRegion
from deixis.data.dataset import Dataset, Id, Photo, Region, Sentence, Split
from deixis.data.formats import caption_table, coco_captions
from deixis.data.formats.base import Output, counted
from deixis.data.layout import is_within
from deixis.data.photo_splits import PhotoSplits
from deixis.data.photos import PhotoInfo
from deixis.data.splits import Splitting
from deixis.data.tabular import write_csv
from deixis.ui.review.sheet import Phrase, counts
from deixis.ui.review.store import Entry, Review


def write_caption_table(path: Path, output: Output) -> None:
    rows = ([output.name_of(p), each.text, p.split, each.source] for p in output.photos for each in p.captions)
    write_csv(path, ["image", "text", "split", "source"], rows)


_CAPTION_WRITERS = {
    "coco-captions": (coco_captions.TITLE, "captions.json", coco_captions.write_captions),
    "caption-table": (caption_table.TITLE, "captions.csv", write_caption_table),
}


def formats_for(review: Review) -> list[dict[str, Any]]:
    if review.opened.kind == "captions":
        return [{"name": name, "title": title, "phrases": True} for name, (title, *_) in _CAPTION_WRITERS.items()]
    return [{"name": name, "title": each.TITLE, "phrases": each.KEEPS_SENTENCES} for name, each in WRITERS.items()]


def export_place(review: Review) -> Path:
    """The start of a folder's name. It is outside the data, which an export would leave in two formats."""
    data = review.data
    if data is None:
        return absolute("reviewed")
    return (data.parent if is_within(Path.cwd(), data) else Path.cwd()) / f"{data.stem}-reviewed"


def export(review: Review, to: str, out: Path, with_unreviewed: bool) -> list[str]:
    """Returns lines that say what was written."""
    out = absolute(out)
    if review.data and is_within(out, review.data):
        raise DeixisError(f"{out} is inside the opened data. Choose a folder outside it.")
    entries = chosen(review, with_unreviewed)
    photos = as_photos(review, entries, DataSettings().splitting)
    if review.opened.kind == "captions":
        return _export_captions(photos, to, out)
    dataset = Dataset(photos, paths_read=[each.path for each in photos], class_ids=review.opened.dataset.class_ids)
    return write_as(dataset, to, out, origin="a review", extras={"sources.json": _sources(entries)})


def chosen(review: Review, with_unreviewed: bool) -> list[Entry]:
    entries = [
        each
        for each in review.all()
        if each.sheet.status == "accepted" or (with_unreviewed and each.sheet.status == "open" and each.is_labelled)
    ]
    if not entries:
        raise DeixisError("No photo is accepted yet. Check a photo's labels, then press Enter to accept it.")
    return entries


def as_photos(review: Review, entries: Sequence[Entry], splitting: Splitting) -> list[Photo]:
    """With what counts of each sheet. Ids stay the data's, and new ones follow on from them."""
    known = [each.photo for each in review.all()]
    photo_ids = count(_next_number(each.id for each in known))
    region_ids = count(_next_number(region.id for each in known for region in each.regions))
    photos = []
    for entry in entries:
        given, regions = {str(each.id): each for each in entry.photo.regions}, []
        for _, each in sorted(entry.sheet.boxes.items()):
            if counts(each):
                region = given.pop(each.region or "", None) or Region(next(region_ids), each.box)
                region = region if region.box == each.box else Region(region.id, each.box)
                regions.append(replace(region, category=each.category, sentences=_sentences(each.phrases, region.id)))
        id = next(photo_ids) if is_within(entry.path, review.folder) else entry.photo.id
        photos.append(
            replace(entry.photo, id=id, regions=tuple(regions), captions=_sentences(entry.sheet.captions, id))
        )
    return _with_splits(review, entries, photos, splitting)


def remember_splits(review: Review, photos: Sequence[Photo]) -> None:
    """A photo that one round trained on must not be among those that the next round scores both models on."""
    splits = _remembered(review) | {photo.digest: photo.split for photo in photos}
    write_stored(review.folder / "splits.json", {"splits": splits})


def whole_paths(folder: Path, photos: Sequence[Photo]) -> Output:
    return Output(folder, photos, lambda photo: photo.path)


def _remembered(review: Review) -> dict[str, Split]:
    return read_stored(path)["splits"] if (path := review.folder / "splits.json").exists() else {}


def _with_splits(review: Review, entries: Sequence[Entry], photos: list[Photo], splitting: Splitting) -> list[Photo]:
    """The data's own, or those of earlier training. The other photos are dealt as `deixis train` deals them."""
    earlier = _remembered(review)

    def claim(entry: Entry, photo: Photo) -> CheckedPhoto:
        split = earlier.get(photo.digest) or (photo.split if review.has_splits and entry.is_annotated else None)
        regions = [RawRegion(each.id, each.box, each.category) for each in photo.regions]
        raw = RawPhoto(photo.id, entry.path, regions=regions, split=split)
        return CheckedPhoto(raw, PhotoInfo(photo.width, photo.height, 1, photo.digest), 1)

    splits = PhotoSplits(map(claim, entries, photos), replace(splitting, keep_leaks=True)).of
    return [replace(photo, split=splits[location(photo.path)]) for photo in photos]


def _sentences(phrases: Mapping[str, Phrase], owner: Id) -> tuple[Sentence, ...]:
    kept = [each for _, each in sorted(phrases.items()) if counts(each)]
    return tuple(Sentence(f"{owner}.{number}", each.text, each.source) for number, each in enumerate(kept, 1))


def _next_number(ids: Iterable[Id]) -> int:
    return 1 + max((each for each in ids if isinstance(each, int)), default=0)


def _sources(entries: Sequence[Entry]) -> dict[str, Any]:
    """Who made each label, which most formats have no place for."""

    def said(phrases: Mapping[str, Phrase]) -> list[dict[str, str]]:
        return [{"text": p.text, "source": p.source, "status": p.status} for p in phrases.values() if counts(p)]

    def photo(entry: Entry) -> dict[str, Any]:
        boxes = [
            {"box": b.box, "class": b.category, "source": b.source or "data", "phrases": said(b.phrases)}
            for _, b in sorted(entry.sheet.boxes.items())
            if counts(b)
        ]
        return {"photo": entry.name, "status": entry.sheet.status, "boxes": boxes}

    return {"sources": list(map(photo, entries))}


def _export_captions(photos: Sequence[Photo], to: str, out: Path) -> list[str]:
    if to not in _CAPTION_WRITERS:
        raise DeixisError(f"Captions can't be written as {to!r}.")
    title, name, write = _CAPTION_WRITERS[to]
    if (out / name).exists():
        raise DeixisError(f"{out / name} exists. Choose another folder.")
    write(out / name, whole_paths(out, photos))
    captions = counted(sum(len(photo.captions) for photo in photos), "caption")
    return [f"Wrote {captions} to {out / name} as {title}. It names the photos by their whole paths."]
