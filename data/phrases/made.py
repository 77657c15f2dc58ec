"""Phrases made from a photo's boxes and classes: to score a model, to train listeners, and to label sets of boxes."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deixis.data.dataset import Photo, Region
from deixis.data.language.class_names import ClassName
from deixis.data.phrases.structures import Strictness, Structure, by_order, halves, plainly, structures

HEADLINE_KINDS = ("name", "leftmost", "rightmost", "largest")
_ANY_ORDER = Strictness(gap=0, ratio=1, last_rank=5)
_MOST_ABSENT = 2
_CLEAR_OF_THE_MIDDLE, _FAR_FROM_THE_MIDDLE = 0.05, 0.2
_TEMPLATES = {
    "name": ("{a}",),
    "leftmost": ("left {a}", "{a} on the left"),
    "rightmost": ("right {a}", "{a} on the right"),
    "topmost": ("top {a}", "{a} at the top"),
    "lowest": ("bottom {a}", "{a} at the bottom"),
    "middle": ("middle {a}",),
    "largest": ("biggest {a}", "bigger {a}"),
    "smallest": ("smallest {a}", "smaller {a}"),
    "closest_to": tuple(f"{{a}} {link} the {{b}}" for link in ("next to", "near", "by", "beside", "closest to")),
    "left_of": ("{a} left of the {b}", "{a} to the left of the {b}"),
    "right_of": ("{a} right of the {b}", "{a} to the right of the {b}"),
}
"""As tersely as people write, by a `Structure`'s key."""


class MadePhrase(NamedTuple):
    """A phrase that is true of its `regions` and of no others. It has none if it names something absent."""

    text: str
    regions: tuple[Region, ...]
    kind: str = ""


def class_phrases(photo: Photo, names: Sequence[ClassName], seed: int = 0) -> list[MadePhrase]:
    """To score with: all of `HEADLINE_KINDS`, an `ordinal` for each class of three or more, and up to two `absent`.

    Order is by box centre and size by area, with no margin. Only an exact tie, which has no answer, makes no phrase.
    The draws depend on `seed` and the photo's id alone.
    """
    chance, groups = random.Random(f"{seed} {photo.id}"), _by_noun(photo, names)
    phrases = []
    for noun, group in groups.items():
        found = [Structure("name", noun, group)] if len(group) == 1 else list(by_order(noun, group, photo, _ANY_ORDER))
        phrases += [_worded(each, each.key) for each in found if each.key in HEADLINE_KINDS]
        if len(group) > 2:
            side = chance.choice(["left", "right", "top", "bottom"])
            drawn = f"nth_from_{side}", chance.randint(2, min(len(group) - 1, _ANY_ORDER.last_rank))
            phrases += [_worded(each, "ordinal") for each in found if (each.key, each.rank) == drawn]
    # "The bishop" is not absent from a photo of a white bishop.
    present = {region.category for region in photo.regions}
    said = [f" {form} " for name in names if name.label in present for form in name.singulars]
    absent = [noun for noun in groups if not any(f" {noun} " in form for form in said)]
    lacking = chance.sample(absent, min(len(absent), _MOST_ABSENT))
    return phrases + [MadePhrase(f"the {noun}", (), "absent") for noun in lacking]


def set_phrases(photo: Photo, names: Sequence[ClassName], plurals: bool, absent: bool) -> list[MadePhrase]:
    """For several boxes at once, and for none. Nothing if a box has no class among `names`, as it could be anything."""
    by_label = {name.label: name for name in names}
    if any(region.category not in by_label for region in photo.regions):
        return []
    nouns = {by_label[region.category].singular: by_label[region.category].plural for region in photo.regions}
    phrases: list[MadePhrase] = []
    for noun, plural in nouns.items() if plurals else ():
        # "All the bishops" would have to take in the black bishops, and "all the dogs" to leave out the hot dogs.
        if not any(other.endswith(f" {noun}") for other in nouns):
            phrases += _plurals(plural, _by_noun(photo, names)[noun], photo)
    lacking = (each for each in class_phrases(photo, names) if each.kind == "absent") if absent else ()
    # A plain "bishop" may be a black one.
    return phrases + [each for each in lacking if not any(each.text.endswith(f" {noun}") for noun in nouns)]


def template_phrases(photo: Photo, count: int, chance: random.Random) -> list[tuple[Region, str]]:
    """To train with: up to `count`, spread over the photo's classes, with and without a landmark.

    People describe only a photo's large objects, and seldom count or name a landmark. These fill the gaps.
    """
    pools = defaultdict(list)
    for each in structures(photo):
        if len(each.targets) == 1 and (wordings := _wordings(each, photo)):
            pools[each.noun, bool(each.landmarks)].append((each.targets[0], chance.choice(wordings)))
    drawn = [chance.sample(pool, len(pool)) for pool in chance.sample(list(pools.values()), len(pools))]
    chosen = [pool[turn] for turn in range(2) for pool in drawn if turn < len(pool)][:count]
    return [(region, chance.choice(("", "", "the ")) + text) for region, text in chosen]


def _wordings(structure: Structure, photo: Photo) -> list[str]:
    if structure.rank == 2:
        return [plainly(structure).removeprefix("the ")]
    names = dict(zip("ab", (structure.noun, *structure.landmarks), strict=False))
    wordings = [template.format_map(names) for template in _TEMPLATES.get(structure.key, ())]
    if structure.key == "name":
        sides = [side for side, there in halves(structure.targets, photo, _FAR_FROM_THE_MIDDLE) if there]
        wordings += [f"{structure.noun} on the {side}" for side in sides if side in ("left", "right")]
    return wordings


def _by_noun(photo: Photo, names: Sequence[ClassName]) -> dict[str, list[Region]]:
    """Classes that people call the same are one group. An absent one's is empty."""
    nouns = {name.label: name.singular for name in names}
    return {noun: [each for each in photo.regions if nouns.get(each.category) == noun] for noun in nouns.values()}


def _worded(structure: Structure, kind: str) -> MadePhrase:
    return MadePhrase(plainly(structure), tuple(structure.targets), kind)


def _plurals(plural: str, group: list[Region], photo: Photo) -> Iterator[MadePhrase]:
    parts = [
        (f" in the {side} half", some) for side, some in halves(group, photo, _CLEAR_OF_THE_MIDDLE) if some != group
    ]
    for place, members in [("", group), *parts]:
        if len(members) > 1:
            yield MadePhrase(f"{'both' if len(members) == 2 else 'all the'} {plural}{place}", tuple(members), "plural")
