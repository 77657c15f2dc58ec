"""A model's labels with people's edits, and how those outlast the model's next answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Box, Id, Photo, Region, ids_after

WHOLE = Box(0, 0, 0, 0)
"""The box of the region that holds a photo's captions, so that they are edited as phrases are."""

_Item = TypeVar("_Item", Photo, Region)


@dataclass(frozen=True)
class Labels:
    """Photos go by their names in the table, and boxes are rounded as it shows them."""

    photos: Mapping[str, Photo] = field(default_factory=dict)
    edited: Mapping[str, frozenset[Box]] = field(default_factory=dict)
    """The boxes whose rows a person added, changed or deleted. No model's answer replaces those."""
    notes: Mapping[tuple[str, Box, str], Mapping[str, str]] = field(default_factory=dict)
    """By photo, box and text: the cells in columns that a person added."""


def rounded(box: Sequence[float]) -> Box:
    return Box(*(round(float(number), 4) for number in box))


def captions_as_region(photo: Photo) -> Photo:
    return replace(photo, regions=(Region(photo.id, WHOLE, "", photo.captions),), captions=())


def region_as_captions(photo: Photo) -> Photo:
    return replace(photo, regions=(), captions=tuple(each for region in photo.regions for each in region.sentences))


def merged(answers: Mapping[str, Photo], before: Labels) -> Labels:
    """The photos that have a sentence or an edit: the model's `answers`, but for the boxes that people edited."""
    photos = {}
    for name in dict.fromkeys([*answers, *before.edited]):
        answer, old = answers.get(name), before.photos.get(name)
        if edited := before.edited.get(name):
            photo = _with_edits(answer, old, edited) if answer else old
            if photo and photo.regions:
                photos[name] = photo
        elif answer and any(region.sentences for region in answer.regions):
            photos[name] = answer
    return replace(before, photos=_with_distinct_ids(photos, answers))


def _with_edits(answer: Photo, old: Photo | None, edited: frozenset[Box]) -> Photo:
    old_regions = old.regions if old else ()
    theirs = {rounded(region.box): region for region in old_regions if rounded(region.box) in edited}
    boxes = [rounded(region.box) for region in answer.regions]
    # Another detector draws the same object's box a little differently.
    new = sorted(set(boxes) - edited - {rounded(region.box) for region in old_regions})
    redrawn = {twin for box in edited.difference(boxes) if (twin := same_object(box, new))}
    regions = []
    for box, region in zip(boxes, answer.regions, strict=True):
        if box in theirs:
            regions.append(replace(theirs.pop(box), id=region.id, box=region.box, mask=region.mask))
        elif box not in edited and box not in redrawn:
            regions.append(region)
    return replace(answer, regions=(*regions, *theirs.values()), split=old.split if old else answer.split)


def same_object(box: Box, others: Sequence[Box]) -> Box | None:
    """The one of `others` that overlaps it most, if that is enough."""
    overlaps = iou(box, others)[0]
    return others[overlaps.argmax()] if others and overlaps.max() >= HIT_IOU else None


def _with_distinct_ids(photos: Mapping[str, Photo], answers: Mapping[str, Photo]) -> dict[str, Photo]:
    """The model's photos and boxes keep their ids. One that only the table has gets another if its own is taken."""
    photo_ids = _Ids({photo.id: name for name, photo in answers.items()})
    region_ids = _Ids({r.id: (name, rounded(r.box)) for name, photo in answers.items() for r in photo.regions})
    for name, photo in photos.items():
        # A box that was moved still has the id of the one that it replaces.
        was = {region.id for region in answers[name].regions} if name in answers else set()
        region_ids.owners |= {r.id: (name, rounded(r.box)) for r in reversed(photo.regions) if r.id in was}
    return {
        name: replace(
            photo_ids.given_to(photo, name),
            regions=tuple(region_ids.given_to(region, (name, rounded(region.box))) for region in photo.regions),
        )
        for name, photo in photos.items()
    }


class _Ids:
    def __init__(self, owners: dict[Id, object]) -> None:
        self.owners = owners
        self._free = ids_after(list(owners))

    def given_to(self, item: _Item, owner: object) -> _Item:
        while self.owners.setdefault(item.id, owner) != owner:
            item = replace(item, id=next(self._free))
        return item
