"""The few facts about words that filling a slot needs, counted from text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from deixis.core.files import read_stored, write_stored
from deixis.data.language.words import Concept

ARTICLES = ("a", "an")


@dataclass(frozen=True)
class Grammar:
    """Which words take "an", and which known word each new one behaves like."""

    after_an: list[str]
    """The words and new concepts that take "an"."""
    binding: list[str]
    """Halves of compounds, such as "teddy" and "polar", which a word that borrows from "bear" must not follow."""
    sources: dict[str, str]
    """For each new concept that the text hardly uses, the known noun whose weights stand in for its own."""

    def write(self, folder: Path) -> None:
        write_stored(folder / "grammar.json", vars(self))

    @classmethod
    def read(cls, folder: Path) -> "Grammar":
        return cls(**read_stored(folder / "grammar.json"))


class WordUsage:
    """Counts of words and their neighbours in tokenised sentences."""

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        self.counts: Counter[str] = Counter()
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._counted: Counter[str] = Counter()
        for words in sentences:
            self.counts.update(words)
            self._pairs.update(pairwise(words))
            for index, word in enumerate(words):
                if word in ARTICLES:
                    self._counted.update(words[index + 1 : index + 3])

    def binding(self, nouns: Iterable[Concept]) -> list[str]:
        """Words that one particular noun follows much of the time."""
        singulars = {form: noun.word for noun in nouns for form in noun.forms}
        before: Counter[tuple[str, str]] = Counter()
        for (word, following), count in self._pairs.items():
            if following in singulars and word not in (*ARTICLES, "the"):
                before[word, singulars[following]] += count
        return sorted({word for (word, _), count in before.items() if count >= max(0.4 * self.counts[word], 5)})

    def kinds(self, nouns: Iterable[Concept]) -> list[str]:
        """The nouns that are used as "a dog" is: after an article, and not as in "a group of"."""
        return [
            word
            for word in (noun.word for noun in nouns)
            if self._counted[word] >= 0.25 * self.counts[word] > self._pairs[word, "of"]
        ]
