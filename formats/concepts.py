"""A visual concept, and the words that name it."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

PAPER_WORDS = ("bottle", "bus", "couch", "microwave", "pizza", "racket", "suitcase", "zebra")
SYNONYMS = {"couch": ("sofa",), "racket": ("racquet",), "suitcase": ("luggage",)}
# The authors' list has this spelling and lacks "buses". Both count here.
OTHER_PLURALS = {"bus": ("busses",)}


@dataclass(frozen=True)
class Concept:
    word: str
    plural: str = ""
    """Empty for a verb or an adjective."""
    other_names: tuple[str, ...] = ()
    is_new: bool = False
    """No paired caption names it."""
    was_new: bool = False
    """It was new to an earlier model, which this one was trained further from."""

    @property
    def forms(self) -> tuple[str, ...]:
        """What a model may say."""
        return tuple(dict.fromkeys(filter(None, (self.word, self.plural))))

    @property
    def names(self) -> frozenset[str]:
        """Every token that counts as naming it."""
        return frozenset((*self.forms, *self.other_names))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Concept":
        return cls(**{**stored, "other_names": tuple(stored["other_names"])})


def new_concept(word: str, synonyms: Iterable[str] = ()) -> Concept:
    synonyms = [*SYNONYMS.get(word, ()), *synonyms]
    others = [*synonyms, *map(plural_of, synonyms), *OTHER_PLURALS.get(word, ())]
    possessives = [f"{name}'s" for name in (word, plural_of(word), *others)]
    return Concept(word, plural_of(word), tuple(dict.fromkeys(others + possessives)), is_new=True)


def words_meant(words: Sequence[str]) -> list[str]:
    """Spells out `paper`."""
    return list(dict.fromkeys(each for word in words for each in (PAPER_WORDS if word == "paper" else [word])))


def plural_of(word: str) -> str:
    return str(_inflector().plural_noun(word))


def article_of(words: str) -> str:
    """`a` or `an`, by sound: an hour, a unicorn."""
    return str(_inflector().a(f"{words} x")).split()[0].lower()


def singular_of(word: str) -> str:
    return _inflector().singular_noun(word) or word


def singular_name(name: str) -> str:
    """A folder may be called `otters`. Inflection rules alone would also cut `cactus` and `walrus` short."""
    from textblob.taggers import PatternTagger

    ((_, tag), *_) = reversed(PatternTagger().tag(name, tokenize=False))
    is_plural = tag == "NNS" and not name.endswith(("ss", "us", "is")) and plural_of(singular_of(name)) == name
    return singular_of(name) if is_plural else name


@functools.cache
def _inflector() -> Any:
    import inflect  # Slow to import.

    return inflect.engine()
