"""The vectors that words were taught from. A model keeps them, so that later words can be told from earlier ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from deixis.formats.files import read_stored, write_stored
from deixis.models.siglip.settings import ALL_OF_IT, Window
from deixis.models.taught.arrays import read_arrays, write_arrays
from deixis.models.taught.background import unit

VIEWS: tuple[Window, ...] = (ALL_OF_IT, (0.15, 0.15, 0.7, 0.7), (0.0, 0.0, 0.5, 1.0), (0.5, 0.0, 0.5, 1.0))
"""A box's vector is pooled from a part of a photo, so a word is learnt from parts too."""
_LIST, _ARRAYS = "taught_examples.json", "taught_examples.safetensors"


def example_of(views: np.ndarray) -> np.ndarray:
    """The vectors of `VIEWS` in each frame [F, 4, D] to what is kept [2, D]: the whole, and the mean of all views."""
    return unit(np.stack([views[:, 0].mean(axis=0), views.mean(axis=(0, 1))]))


@dataclass(frozen=True, eq=False)
class Lesson:
    """Photos are named by their digests."""

    text: np.ndarray
    """[D]."""
    shown: tuple[str, ...]
    not_shown: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Examples:
    lessons: Mapping[str, Lesson] = field(default_factory=dict)
    """By word."""
    photos: Mapping[str, np.ndarray] = field(default_factory=dict)
    """[2, D] by digest."""

    def __or__(self, later: "Examples") -> "Examples":
        """A word in both gets the photos of both. Where they disagree about a photo, `later` holds."""
        lessons = {**self.lessons, **later.lessons}
        for word in self.lessons.keys() & later.lessons.keys():
            old, new = self.lessons[word], later.lessons[word]
            shown = [digest for digest in old.shown + new.shown if digest not in new.not_shown]
            not_shown = [digest for digest in old.not_shown + new.not_shown if digest not in new.shown]
            lessons[word] = Lesson(new.text, tuple(dict.fromkeys(shown)), tuple(dict.fromkeys(not_shown)))
        return Examples(lessons, {**self.photos, **later.photos})

    def write(self, folder: Path) -> None:
        rows = {digest: row for row, digest in enumerate(self.photos)}
        lessons = {
            word: {"shown": [rows[d] for d in lesson.shown], "not_shown": [rows[d] for d in lesson.not_shown]}
            for word, lesson in self.lessons.items()
        }
        write_stored(folder / _LIST, {"digests": list(rows), "lessons": lessons})
        texts = np.stack([lesson.text for lesson in self.lessons.values()])
        write_arrays(folder / _ARRAYS, {"texts": texts, "photos": np.stack(list(self.photos.values()))})

    @classmethod
    def read(cls, folder: Path) -> "Examples":
        stored = read_stored(folder / _LIST)
        digests, (texts, photos) = stored["digests"], read_arrays(folder / _ARRAYS, "texts", "photos")
        lessons = {
            word: Lesson(text, *(tuple(digests[row] for row in rows[name]) for name in ("shown", "not_shown")))
            for (word, rows), text in zip(stored["lessons"].items(), texts, strict=True)
        }
        return cls(lessons, dict(zip(digests, photos, strict=True)))
