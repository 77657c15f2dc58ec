"""Fitting a data set to the format that it is to be written in, and counting what that format can't hold."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from deixis.data.classes import class_notes
from deixis.data.dataset import Dataset, Id, Native, Photo, Region, Sentence, ids_after
from deixis.data.formats.base import Capacity
from deixis.data.formats.shapes import UNWRITTEN
from deixis.data.masks import polygons_in

PHRASES, MASKS = "phrases", "masks"
_NO_CLASS = "object"


class Fitted:
    """The photos, classes and native records for one format's writer. What came in that format stays as it was."""

    def __init__(self, dataset: Dataset, format: str, capacity: Capacity) -> None:
        self._formats, self._capacity = (format, *capacity.natives), capacity
        self.left_out = Counter[str]()
        """What the format has no place for, by its plural noun."""
        self.lost_extras = Counter[tuple[str, str]]()
        """How many records lose something that only their own format holds, as in ("keypoints", "box")."""
        is_round_trip = any(self._is_own(photo.native) for photo in dataset.photos)
        self._spellings = {} if is_round_trip else dataset.spellings
        self.notes = class_notes(self._spellings)
        masks = [region.mask for photo in dataset.photos for region in photo.regions]
        self._takes_polygons = capacity.masks == "one polygon each" and (
            is_round_trip or all(map(_is_one_polygon, masks))
        )
        self.photos = _numbered([self._photo(photo) for photo in dataset.photos])
        self.natives = [own for each in dataset.natives if (own := self._native(each, "file"))]
        self.class_ids = dataset.class_ids if is_round_trip else self._class_ids(dataset)

    def _is_own(self, native: Native | None) -> bool:
        return native is not None and native.record is not UNWRITTEN and native.format in self._formats

    def _native(self, native: Native | None, owner: str) -> Native | None:
        if native is None or self._is_own(native):
            return native
        self.lost_extras.update((extra, owner) for extra in native.extras)
        return None

    def _photo(self, photo: Photo) -> Photo:
        set_aside = []
        for each in photo.set_aside:
            if self._is_own(each.native) or (each.is_crowd and self._capacity.crowds):
                set_aside.append(self._region(each))
            else:
                self.left_out["crowds" if each.is_crowd else "boxes with no area"] += 1
        return replace(
            photo,
            regions=tuple(map(self._region, photo.regions)),
            captions=self._sentences(photo.captions, "caption"),
            set_aside=tuple(set_aside),
            native=self._native(photo.native, "photo"),
        )

    def _sentences(self, sentences: Sequence[Sentence], noun: str) -> tuple[Sentence, ...]:
        if not self._capacity.phrases:
            self.left_out[PHRASES] += len(sentences)
            return ()
        return tuple(replace(each, native=self._native(each.native, noun)) for each in sentences)

    def _region(self, region: Region) -> Region:
        native, mask = self._native(region.native, "box"), region.mask
        if mask and not (native or self._can_hold(mask)):
            self.left_out[MASKS] += 1
            mask = ""
        category = self._spellings.get(region.category, region.category)
        return replace(
            region,
            category=category or ("" if native or self._capacity.phrases else _NO_CLASS),
            sentences=self._sentences(region.sentences, "phrase"),
            mask=mask,
            native=native,
        )

    def _can_hold(self, mask: str) -> bool:
        return self._capacity.masks == "any" or (self._takes_polygons and _is_one_polygon(mask))

    def _class_ids(self, dataset: Dataset) -> dict[str, Id]:
        """In the source's order. Its ids are kept if they count from 1, since COCO's tools take 0 for no object."""
        ids = {self._spellings.get(name, name): id for name, id in dataset.class_ids.items()}
        keeps = all(isinstance(each, int) and each > 0 for each in ids.values())
        return ids if keeps else {name: number for number, name in enumerate(ids, 1)}


def _is_one_polygon(mask: str) -> bool:
    return [len(polygon) > 2 for polygon in polygons_in(mask)] == [True]


def _numbered(photos: Sequence[Photo]) -> list[Photo]:
    """With a different whole number for each id, which other tools expect."""
    photo_ids = _numbers([photo.id for photo in photos])
    region_ids = _numbers([each.id for photo in photos for each in (*photo.regions, *photo.set_aside)])

    def numbered(regions: Iterable[Region]) -> tuple[Region, ...]:
        return tuple(replace(each, id=next(region_ids)) for each in regions)

    return [
        replace(photo, id=next(photo_ids), regions=numbered(photo.regions), set_aside=numbered(photo.set_aside))
        for photo in photos
    ]


def _numbers(ids: Sequence[Id]) -> Iterator[int]:
    """Whole numbers stay. Text, and a repeat, get numbers above all of those."""
    free, seen = ids_after(ids), set()
    for each in ids:
        yield each if isinstance(each, int) and each not in seen else next(free)
        seen.add(each)
