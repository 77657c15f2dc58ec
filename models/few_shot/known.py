"""The nouns that a trained model knows, one of which lends a taught word its grammar."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from deixis.core.files import read_stored, write_stored
from deixis.data.language.words import article_of
from deixis.models.few_shot.background import l2_normalize
from deixis.models.weights import read_arrays, write_arrays


def prompt(noun: str) -> str:
    """The text that is embedded for a noun, such as `an otter`."""
    return f"{article_of(noun)} {noun}"


@dataclass(frozen=True, eq=False)
class KnownWords:
    """Those nouns with their text vectors and kinds."""

    words: list[str]
    vectors: np.ndarray
    """[V, D]: the text tower's vector of each word, alone or in any one phrasing."""
    kinds: list[str]
    """Those of `words` that are singular nouns for a kind of object."""

    def kind_like(self, text: np.ndarray) -> str:
        """The kind whose name is most like a text's vector [D]."""
        return self.kind_in(text - self.vectors.mean(axis=0))

    def kind_in(self, departure: np.ndarray) -> str:
        """The kind that best explains how a vector differs from the usual one of its sort, [D]."""
        return self.kinds[int(np.argmax(self._kind_vectors @ departure))]

    def nearest_names(self, word: str, text: np.ndarray, count: int) -> np.ndarray:
        """The text vectors [count or fewer, D] of the kinds, other than `word`, that are most like its `text` [D]."""
        order = np.argsort(-self._kind_vectors @ (text - self.vectors.mean(axis=0)))
        return self._kind_texts[[index for index in order if self.kinds[index] != word][:count]]

    @cached_property
    def _kind_texts(self) -> np.ndarray:
        rows = {word: row for row, word in enumerate(self.words)}
        return self.vectors[[rows[kind] for kind in self.kinds]]

    @cached_property
    def _kind_vectors(self) -> np.ndarray:
        """Centred, or a vague word that is near every other would always win."""
        return l2_normalize(self._kind_texts - self.vectors.mean(axis=0))

    def write(self, folder: Path) -> None:
        write_stored(folder / "words.json", {"words": self.words, "kinds": self.kinds})
        write_arrays(folder / "words.safetensors", {"vectors": self.vectors})

    @classmethod
    def read(cls, folder: Path) -> "KnownWords":
        stored = read_stored(folder / "words.json")
        return cls(stored["words"], read_arrays(folder / "words.safetensors", "vectors")[0], stored["kinds"])
