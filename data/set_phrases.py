"""Phrases for several of a photo's boxes at once, and for things that it lacks, from its boxes' classes alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deixis.data.class_names import ClassName
from deixis.data.class_phrases import class_phrases
from deixis.data.dataset import Photo, Region

_CLEAR_OF_THE_MIDDLE = 0.05
"""In shares of the photo: how far every centre must be from the line that halves it."""


class SetPhrase(NamedTuple):
    text: str
    regions: tuple[Region, ...]
    """Empty for something absent."""


def set_phrases(photo: Photo, names: Sequence[ClassName], plurals: bool, absent: bool) -> list[SetPhrase]:
    """None if a box has no class among `names`, since that one could be anything."""
    by_label = {name.label: name for name in names}
    if any(region.category not in by_label for region in photo.regions):
        return []
    nouns = {by_label[region.category].singular: by_label[region.category].plural for region in photo.regions}
    phrases: list[SetPhrase] = []
    for noun, plural in nouns.items() if plurals else ():
        # "All the bishops" would have to take in the black bishops, and "all the dogs" to leave out the hot dogs.
        if not any(other.endswith(f" {noun}") for other in nouns):
            group = [region for region in photo.regions if by_label[region.category].singular == noun]
            phrases += _plurals(plural, group, photo)
    lacking = (each.text for each in class_phrases(photo, names) if each.kind == "absent") if absent else ()
    # A plain "bishop" may be a black one.
    return phrases + [SetPhrase(text, ()) for text in lacking if not any(text.endswith(f" {n}") for n in nouns)]


def _plurals(plural: str, group: Sequence[Region], photo: Photo) -> Iterator[SetPhrase]:
    def phrase(members: Sequence[Region], place: str = "") -> SetPhrase:
        return SetPhrase(f"{'both' if len(members) == 2 else 'all the'} {plural}{place}", tuple(members))

    if len(group) > 1:
        yield phrase(group)
    across = [(each.box.x + each.box.width / 2) / photo.width - 0.5 for each in group]
    down = [(each.box.y + each.box.height / 2) / photo.height - 0.5 for each in group]
    for offsets, sides in ((across, ("left", "right")), (down, ("top", "bottom"))):
        for side, sign in zip(sides, (-1, 1), strict=True):
            members = [each for each, offset in zip(group, offsets, strict=True) if sign * offset > 0]
            if 1 < len(members) < len(group) and min(map(abs, offsets)) > _CLEAR_OF_THE_MIDDLE:
                yield phrase(members, f" in the {side} half")
