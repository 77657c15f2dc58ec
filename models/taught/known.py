"""The nouns that a trained model knows, one of which lends a taught word its grammar."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from deixis.formats.concepts import article_of
from deixis.formats.files import read_stored, write_stored
from deixis.models.taught.arrays import read_arrays, write_arrays


def prompt(noun: str) -> str:
    """What SigLIP is given to read for a noun."""
    return f"{article_of(noun)} {noun}"


@dataclass(frozen=True, eq=False)
class KnownWords:
    words: list[str]
    vectors: np.ndarray
    """[V, D]: SigLIP's vector of each word, alone or in any one phrasing."""
    kinds: list[str]
    """Those of `words` that are singular nouns for a kind of object."""

    def nearest_kind(self, text: np.ndarray, photos: np.ndarray | None = None) -> str:
        """The kind that is most like a word's text vector [D] and, if there are any, its photos' vectors [N, D]."""
        likeness = _standardised(self._kind_vectors @ text)
        if photos is not None:
            likeness += _standardised(self._kind_vectors @ photos.mean(axis=0))
        return self.kinds[int(np.argmax(likeness))]

    def kind_in(self, photo: np.ndarray) -> str:
        """The kind that a photo's vector [D] shows most."""
        return self.kinds[int(np.argmax(self._kind_vectors @ photo))]

    @cached_property
    def _kind_vectors(self) -> np.ndarray:
        rows = {word: row for row, word in enumerate(self.words)}
        return self.vectors[[rows[kind] for kind in self.kinds]]

    def write(self, folder: Path) -> None:
        write_stored(folder / "words.json", {"words": self.words, "kinds": self.kinds})
        write_arrays(folder / "words.safetensors", {"vectors": self.vectors})

    @classmethod
    def read(cls, folder: Path) -> "KnownWords":
        stored = read_stored(folder / "words.json")
        return cls(stored["words"], read_arrays(folder / "words.safetensors", "vectors")[0], stored["kinds"])


def _standardised(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean()) / (scores.std() + 1e-9)
