"""Draws phrases with their labels from the grammar in wordings.txt.

A rule is `name: one way | another`. `(a|b)` chooses, `[a]` is optional, and `{role:a}` gives its words a role.
`<name>` takes the rule that suits the meaning best: `post.S.left`, else `post.S.across`, `post.S`, `post.left`, `post`.
`<~name>` is said of the opposite side, and `<!name>` in the singular. A way that needs a rule which the meaning lacks
is not taken.
"""

import functools
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any, NamedTuple

from deixis.data.words import plural_of
from deixis.models.refexp.symbolic.english import ORDINALS
from deixis.models.refexp.tagger.english import COLOUR_WORDS, SINGULAR_PAIRS, everyday_nouns, parts_of_speech

_FAMILIES = {
    "across": "left right",
    "upright": "top bottom",
    "depth": "front back",
    "corner": "topleft bottomright topright bottomleft",
    "size": "big small tall short wide narrow long",
}
_FAMILY = {key: family for family, keys in _FAMILIES.items() for key in keys.split()}
_PAIRS = [key for keys in _FAMILIES.values() for key in keys.split() if key != "long"]
_OPPOSITE = {key: _PAIRS[index ^ 1] for index, key in enumerate(_PAIRS)}
_NUMBERS = {"one": ["one"], "many": ["many"], "each": ["each", "one"], "counted": ["counted", "many"]}
_CARDINALS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905

Words = list[tuple[str, Any]]
"""Each word with its role. An empty word carries labels instead, which hold only if it is said."""


@dataclass(frozen=True)
class Meaning:
    mode: str
    """`name`, `W` as in "on the left", `S` as in "leftmost", `nth`, `count` or `relation`."""
    key: str = ""
    """The place, size or relation."""
    number: str = "one"
    """`one`, `many`, `each` for a set that is named in the singular, or `counted`."""
    is_negated: bool = False
    rank: int = 2
    """The ordinal or the count."""
    given: Mapping[str, Words] = field(default_factory=dict)
    """What stands for `<A>`, `<As>`, `<B>`, `<C>`, `<more>`, and for `<N>` by number: `N.one` and `N.many`."""

    def labels(self, landmark: str = "first") -> dict[str, str]:
        """Its values of `HEADS`."""
        negation = "Z" * self.is_negated
        if self.mode == "relation":
            slots = ("first", "second") if self.key == "between" else (landmark,)
            return {f"{slot}_relation": f"R{self.key}" for slot in slots} | {f"{landmark}_negation": negation}
        is_loose = self.mode == "name" or (self.mode == "W" and not (self.is_negated and self.number != "one"))
        return {"order": self.key, "strength": "W" if is_loose else "S", "negation": negation}


class Phrase(NamedTuple):
    words: list[str]
    roles: list[str]
    labels: dict[str, str]


class _UnsayableError(Exception):
    pass


def as_role(text: str, role: str) -> Words:
    return [(word, role) for word in text.split()]


@functools.cache
def rules() -> dict[str, Any]:
    """Each rule's ways, as a tree."""
    lines = resources.files(__package__).joinpath("wordings.txt").read_text("utf-8").splitlines()
    pairs = (line.split(":", 1) for line in lines if line and not line.startswith("#"))
    return {name: _choice(iter(re.findall(r"<[^>]+>|\{\w+:|[\w']+|\S", ways))) for name, ways in pairs}


def _choice(tokens: Iterator[str]) -> list[list[Any]]:
    ways: list[list[Any]] = [[]]
    for token in tokens:
        if token in ")]}":
            break
        if token == "|":
            ways.append([])
        elif token in "([":
            inner = _choice(tokens)
            ways[-1].append(inner if token == "(" else [[inner], []])
        else:
            ways[-1].append((token[1:-1], _choice(tokens)) if token[0] == "{" else token)
    return ways


def grammar_words(tree: Any = None) -> set[str]:
    """Every word that a rule spells out."""
    if isinstance(tree, str):
        return set() if tree[0] == "<" else {tree}
    parts = rules().values() if tree is None else [tree[1]] if isinstance(tree, tuple) else tree
    return set().union(*map(grammar_words, parts))


class Wordings:
    def __init__(self, seed: int | str) -> None:
        self.chance = random.Random(seed)
        by_tag: dict[str, list[str]] = {}
        structural = grammar_words()
        for word, tag in parts_of_speech().items():
            if word not in structural:
                by_tag.setdefault(tag, []).append(word)
        nouns = everyday_nouns()
        self._pools = {
            "colour": list(COLOUR_WORDS),
            "adjective": by_tag["JJ"] + by_tag["VBN"] + ["dark", "light", "round", "old", "young", "open"] * 200,
            "gerund": by_tag["VBG"],
            "adverb": by_tag["RB"],
            "noun": nouns["things"],
            "clothing": nouns["clothing"],
            "body": nouns["body"],
            "any noun": by_tag["NN"],
            "any verb": by_tag["VB"],
        }
        self._plural = functools.cache(lambda noun: noun if noun in SINGULAR_PAIRS else plural_of(noun))

    def word(self, pool: str) -> str:
        return self.chance.choice(self._pools[pool])

    def phrase(self, meaning: Meaning, rule: str = "") -> Phrase:
        said = self.say(rule or ("negated" if meaning.is_negated else "sentence"), meaning)
        phrase = Phrase([], [], meaning.labels() | {"number": "P" * (meaning.number != "one")})
        for word, role in said:
            if not word:
                phrase.labels.update(role)
            elif word == "'s":
                phrase.words[-1] += word
            else:
                phrase.words.append(word)
                phrase.roles.append(role)
        return phrase

    def named(
        self, noun: str, *landmarks: str, before: Sequence[Any] = (), after: Sequence[Any] = ()
    ) -> dict[str, Words]:
        """A `Meaning.given` for these nouns. `before` and `after` surround the subject's."""
        one, many = as_role(noun, "noun"), as_role(self._plural(noun), "noun")
        given = {"A": one, "As": many, "N.one": [*before, *one, *after], "N.many": [*before, *many, *after], "more": []}
        for name, slot, landmark in zip("BC", ("first", "second"), landmarks, strict=False):
            given[name] = [("the", "other"), *as_role(landmark, f"{slot}_noun")]
        return given

    def say(self, name: str, meaning: Meaning) -> Words:
        """One way to say a rule."""
        if name[0] == "~":
            if meaning.key not in _OPPOSITE:
                raise _UnsayableError
            return self.say(name[1:], replace(meaning, key=_OPPOSITE[meaning.key]))
        if name[0] == "!":
            return self.say(name[1:], replace(meaning, number="one", given={**meaning.given, "more": []}))
        if name == "N":
            name = f"N.{_NUMBERS[meaning.number][-1]}"
        if name in meaning.given:
            return meaning.given[name]
        if name in self._pools:
            return as_role(self.word(name), "other")
        if name in ("nth", "cardinal", "count"):
            return self._number(name, meaning.rank)
        return self._choose(_rule(name, meaning.mode, meaning.key, meaning.number), meaning)

    def _number(self, kind: str, rank: int) -> Words:
        in_words = ORDINALS[rank - 1] if kind == "nth" else _CARDINALS[rank - 1]
        ending = {1: "st", 2: "nd", 3: "rd"}.get(rank, "th") if kind == "nth" else ""
        return [
            (in_words if self.chance.random() < 0.75 else f"{rank}{ending}", "count" if kind == "count" else "ordinal")
        ]

    def _choose(self, ways: list[list[Any]], meaning: Meaning) -> Words:
        for way in self.chance.sample(ways, len(ways)):
            try:
                return [word for part in way for word in self._part(part, meaning)]
            except _UnsayableError:
                continue
        raise _UnsayableError

    def _part(self, part: Any, meaning: Meaning) -> Words:
        if isinstance(part, str):
            return self.say(part[1:-1], meaning) if part[0] == "<" else [(part, "other")]
        if isinstance(part, tuple):
            return [(word, part[0]) for word, _ in self._choose(part[1], meaning)]
        return self._choose(part, meaning)


@functools.cache
def _rule(name: str, mode: str, key: str, number: str) -> list[list[Any]]:
    """No ways, if the meaning has no such rule."""
    numbers, kinds = _NUMBERS[number], [key, _FAMILY.get(key)]
    endings = [f"{mode}.{number}", "each" if number == "each" else None, *(f"{mode}.{kind}" for kind in kinds), mode]
    names = [*(f"{name}.{ending}" for ending in (*endings, *numbers, *kinds)), name]
    return next((rules()[each] for each in names if each in rules()), [])
