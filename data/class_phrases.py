"""Phrases made from a photo's true boxes and classes, to score a model whose data has no sentences.

They share no code with the parser or the executor that they test.
"""

import random
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from deixis.data.class_names import ClassName
from deixis.data.dataset import Photo, Region

Kind = Literal["name", "leftmost", "rightmost", "largest", "ordinal", "absent"]
HEADLINE_KINDS: tuple[Kind, ...] = ("name", "leftmost", "rightmost", "largest")

_ORDINALS = ("second", "third", "fourth", "fifth")
_MOST_ABSENT = 2


class ClassPhrase(NamedTuple):
    text: str
    kind: Kind
    target: Region | None
    """None for an absent class."""


def class_phrases(photo: Photo, names: Sequence[ClassName], seed: int = 0) -> list[ClassPhrase]:
    """Every phrase of `HEADLINE_KINDS`, an ordinal for each class of three or more, and up to two absent classes.

    Order is by box centre and size by area, with no margin. Only an exact tie, which has no answer, makes no phrase.
    The draws depend on `seed` and the photo's id alone.
    """
    chance = random.Random(f"{seed} {photo.id}")
    phrases: list[ClassPhrase] = []
    absent = []
    for noun in dict.fromkeys(name.singular for name in names):
        labels = {name.label for name in names if name.singular == noun}
        if group := [region for region in photo.regions if region.category in labels]:
            phrases += _phrases_of(noun, group, chance)
        else:
            absent.append(noun)
    # "The bishop" is not absent from a photo of a white bishop.
    present = {region.category for region in photo.regions}
    said = [f" {form} " for name in names if name.label in present for form in name.singulars]
    absent = [noun for noun in absent if not any(f" {noun} " in form for form in said)]
    drawn = chance.sample(absent, min(len(absent), _MOST_ABSENT))
    return phrases + [ClassPhrase(f"the {noun}", "absent", None) for noun in drawn]


def _phrases_of(noun: str, group: Sequence[Region], chance: random.Random) -> Iterator[ClassPhrase]:
    if len(group) == 1:
        yield ClassPhrase(f"the {noun}", "name", group[0])
        return
    across = [region.box.x + region.box.width / 2 for region in group]
    down = [region.box.y + region.box.height / 2 for region in group]
    areas = [region.box.width * region.box.height for region in group]
    sides = {"left": across, "right": _negated(across), "top": down, "bottom": _negated(down)}
    extremes: dict[Kind, list[float]] = {"leftmost": across, "rightmost": sides["right"], "largest": _negated(areas)}
    for kind, values in extremes.items():
        if target := _at_rank(group, values, 0):
            yield ClassPhrase(f"the {kind} {noun}", kind, target)
    if len(group) > 2:
        side, rank = chance.choice(list(sides)), chance.randint(1, min(len(group) - 2, len(_ORDINALS)))
        if target := _at_rank(group, sides[side], rank):
            yield ClassPhrase(f"the {_ORDINALS[rank - 1]} {noun} from the {side}", "ordinal", target)


def _at_rank(group: Sequence[Region], values: list[float], rank: int) -> Region | None:
    value = sorted(values)[rank]
    return group[values.index(value)] if values.count(value) == 1 else None


def _negated(values: list[float]) -> list[float]:
    return [-value for value in values]
