"""Which kind of object a phrase names, as far as its box's category tells."""

import re
import unicodedata
from collections.abc import Iterable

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
    return not nouns_of([category]).isdisjoint(plain_words(text))
