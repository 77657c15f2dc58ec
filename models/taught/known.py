"""The nouns that a trained model knows, one of which lends a taught word its grammar."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.formats.files import read_stored, write_stored
from deixis.models.taught.arrays import read_arrays, write_arrays


@dataclass(frozen=True, eq=False)
class KnownWords:
    words: list[str]
    vectors: np.ndarray
    """[V, D]: SigLIP's vector of each word, alone or in any one phrasing."""
    kinds: list[str]
    """Those of `words` that are singular nouns for a kind of object."""

    def write(self, folder: Path) -> None:
        write_stored(folder / "words.json", {"words": self.words, "kinds": self.kinds})
        write_arrays(folder / "words.safetensors", {"vectors": self.vectors})

    @classmethod
    def read(cls, folder: Path) -> "KnownWords":
        stored = read_stored(folder / "words.json")
        return cls(stored["words"], read_arrays(folder / "words.safetensors", "vectors")[0], stored["kinds"])
