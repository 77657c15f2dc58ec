"""English words without TensorFlow: a concept and its inflections, a category's nouns, and a phrase's subject."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

PAPER_WORDS = ("bottle", "bus", "couch", "microwave", "pizza", "racket", "suitcase", "zebra")
SYNONYMS = {"couch": ("sofa",), "racket": ("racquet",), "suitcase": ("luggage",)}
# The authors' list has this spelling and lacks "buses". Both count here.
OTHER_PLURALS = {"bus": ("busses",)}


@dataclass(frozen=True)
class Concept:
    """A noun that a captioner can recognise, with its other forms."""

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
    """A noun that no paired caption names, with its plural, synonyms and possessives."""
    synonyms = [*SYNONYMS.get(word, ()), *synonyms]
    others = [*synonyms, *map(plural_of, synonyms), *OTHER_PLURALS.get(word, ())]
    possessives = [f"{name}'s" for name in (word, plural_of(word), *others)]
    return Concept(word, plural_of(word), tuple(dict.fromkeys(others + possessives)), is_new=True)


def words_meant(words: Sequence[str]) -> list[str]:
    """Spells out `paper`."""
    return list(dict.fromkeys(each for word in words for each in (PAPER_WORDS if word == "paper" else [word])))


def plural_of(word: str) -> str:
    """`bus` to `buses`."""
    return str(_inflector().plural_noun(word))


def article_of(words: str) -> str:
    """`a` or `an`, by sound: an hour, a unicorn."""
    return str(_inflector().a(f"{words} x")).split()[0].lower()


def singular_of(word: str) -> str:
    """`buses` to `bus`. A word that is no plural stays."""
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


PERSON_NOUNS = frozenset(
    ["person", "people", "man", "woman", "guy", "lady", "girl", "boy", "kid", "child", "baby", "dude", "player"]
)
_ACCENTS = re.compile("(?<=[a-z\u03b1-\u03c9])[\u0300-\u036f]+")


def plain_words(text: str) -> list[str]:
    """Without accents, like the vocabulary's, but without loading TensorFlow."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", _ACCENTS.sub("", letters)))


def nouns_of(categories: Iterable[str]) -> frozenset[str]:
    """The nouns that name any of them: a category's last word, as "bear" is for "teddy bear"."""
    nouns = frozenset(word for category in categories for word in plain_words(category)[-1:])
    return nouns | PERSON_NOUNS if nouns & PERSON_NOUNS else nouns


def names_its_kind(text: str, category: str) -> bool:
    """Whether a phrase has one of its category's nouns, as "tall man" has for `person`."""
    return not nouns_of([category]).isdisjoint(plain_words(text))


_LINKS = """
    about above against along among around at atop behind below beneath beside between by close closest facing
    farthest from furthest in inside near nearest next of on outside over to toward towards under underneath with
    without that which who whose is are carrying catching cutting drinking eating hitting holding laying leaning
    looking lying playing reading riding sitting standing swinging throwing touching using walking wearing
"""
_LINKING_WORDS = frozenset(_LINKS.split())
# A linking word that follows only these is an adjective, as in "the left standing man".
_NOT_NOUNS = frozenset(["a", "an", "the", "left", "right", "middle", "front", "back", "top", "bottom", "far", "very"])


def subject_span(phrase: str) -> tuple[int, int]:
    """The start and end, in characters, of "the tall man" in "the tall man holding a dog"; else of everything."""
    end, has_noun = len(phrase), False
    for word in re.finditer(r"\S+", phrase.lower()):
        if word[0] in _LINKING_WORDS and has_noun:
            end = len(phrase[: word.start()].rstrip())
            break
        has_noun = has_noun or word[0] not in _NOT_NOUNS | _LINKING_WORDS
    return 0, end
