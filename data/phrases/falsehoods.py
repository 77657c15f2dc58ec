"""Phrases that are true of a photo, and the same made false by one word or clause."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deixis.data.dataset import Photo
from deixis.data.language.words import article_of, plain_words, plural_of
from deixis.data.phrases.structures import noun_of, plainly, structures

PLAIN_COLOURS = ("red", "blue", "green", "yellow", "white", "black", "pink", "purple", "brown")
_COUNTS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}
_OPPOSITES = {"left_of": "right_of", "right_of": "left_of", "above": "below", "below": "above"}


class Falsehood(NamedTuple):
    """A true phrase and its false twin."""

    kind: str
    """What makes it false: a `part`, a `landmark`, a `negation` or a `count`."""
    true: str
    false: str


def falsehoods(photo: Photo, classes: Sequence[str], chance: random.Random) -> Iterator[Falsehood]:
    """At most one of each kind. Every object of `classes` in the photo must have a box."""
    counts, found = Counter(map(noun_of, photo.regions)), list(structures(photo))
    absent = [name for name in classes if name not in counts]
    # With an order or a relation, another box might become the answer. A lone object's name leaves no other.
    lone = [plainly(each) for each in found if each.key == "name" and len(each.targets) == 1]
    for kind, link in (("part", "with"), ("landmark", "next to")) if lone and absent else ():
        true, noun = chance.choice(lone), chance.choice(absent)
        yield Falsehood(kind, true, f"{true} {link} {article_of(noun)} {noun}")
    # None is on one side of a landmark, by a margin, and so all are on the other.
    if sides := [each for each in found if each.key in _OPPOSITES and not each.targets]:
        side = chance.choice(sides)
        yield Falsehood(
            "negation", *(plainly(side._replace(key=start + _OPPOSITES[side.key])) for start in ("", "not_"))
        )
    if sets := [each for each in found if each.key == "all" and len(each.targets) + 1 in _COUNTS]:
        each = chance.choice(sets)
        yield Falsehood(
            "count", *(f"the {_COUNTS[len(each.targets) + more]} {plural_of(each.noun)}" for more in (0, 1))
        )


def recoloured(texts: Sequence[str], chance: random.Random) -> Iterator[tuple[str, str]]:
    """Each of a photo's phrases that has one colour, and the same with a colour that none of them has."""
    phrases = list(map(plain_words, texts))
    unused = [colour for colour in PLAIN_COLOURS if not any(colour in words for words in phrases)]
    for words in phrases:
        if unused and sum(word in PLAIN_COLOURS for word in words) == 1:
            wrong = chance.choice(unused)
            yield " ".join(words), " ".join(wrong if word in PLAIN_COLOURS else word for word in words)
