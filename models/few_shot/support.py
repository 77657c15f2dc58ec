"""Support sets: the vectors that words were taught from, kept so that later words can be told from earlier ones."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from deixis.core.files import read_stored, write_stored
from deixis.core.storage import is_file
from deixis.models.encoders.settings import ALL_OF_IT, Window
from deixis.models.few_shot.background import l2_normalize
from deixis.models.few_shot.words import read_taught
from deixis.models.weights import read_arrays, write_arrays

VIEWS: tuple[Window, ...] = (ALL_OF_IT, (0.15, 0.15, 0.7, 0.7), (0.0, 0.0, 0.5, 1.0), (0.5, 0.0, 0.5, 1.0))
"""A box's vector is pooled from a part of a photo, so a word is learnt from parts too."""
EXAMPLE_FILES = _LIST, _ARRAYS = "taught_examples.json", "taught_examples.safetensors"
"""They have each photo's vectors and digest, so they are never published."""
COUNTS_FILE = "taught_counts.json"


def example_of(views: np.ndarray) -> np.ndarray:
    """The vectors of `VIEWS` in each frame [F, 4, D] to what is kept [2, D]: the whole, and the mean of all views."""
    return l2_normalize(np.stack([views[:, 0].mean(axis=0), views.mean(axis=(0, 1))]))


@dataclass(frozen=True, eq=False)
class SupportSet:
    """Photos are named by their digests."""

    text: np.ndarray
    """[D]."""
    shown: tuple[str, ...]
    not_shown: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Classifier:
    """What stands in for a word's earlier photos where their vectors are not at hand."""

    weights: np.ndarray
    """[D + 1], as a `TaughtWord`'s."""
    photos: int


@dataclass(frozen=True, eq=False)
class SupportSets:
    """Each taught word's support set and classifier, and their photos' vectors."""

    supports: Mapping[str, SupportSet] = field(default_factory=dict)
    """By word."""
    photos: Mapping[str, np.ndarray] = field(default_factory=dict)
    """[2, D] by digest."""
    classifiers: Mapping[str, Classifier] = field(default_factory=dict)
    """By word."""

    @property
    def counts(self) -> dict[str, int]:
        """How many photos taught each word."""
        counts = Counter({word: each.photos for word, each in self.classifiers.items()})
        counts.update({word: len(each.shown) for word, each in self.supports.items()})
        return dict(counts)

    def __or__(self, later: "SupportSets") -> "SupportSets":
        """A word in both gets the photos of both. Where they disagree about a photo, `later` holds."""
        supports = {**self.supports, **later.supports}
        for word in self.supports.keys() & later.supports.keys():
            old, new = self.supports[word], later.supports[word]
            shown = [digest for digest in old.shown + new.shown if digest not in new.not_shown]
            not_shown = [digest for digest in old.not_shown + new.not_shown if digest not in new.shown]
            supports[word] = SupportSet(new.text, tuple(dict.fromkeys(shown)), tuple(dict.fromkeys(not_shown)))
        return SupportSets(supports, {**self.photos, **later.photos}, {**self.classifiers, **later.classifiers})

    def without(self, words: Collection[str]) -> "SupportSets":
        """Photos that only those words used go too."""
        supports = {word: support for word, support in self.supports.items() if word not in words}
        used = {digest for support in supports.values() for digest in support.shown + support.not_shown}
        photos = {digest: photo for digest, photo in self.photos.items() if digest in used}
        return SupportSets(
            supports, photos, {word: each for word, each in self.classifiers.items() if word not in words}
        )

    def write(self, folder: Path) -> None:
        """Writes `EXAMPLE_FILES`. There must be a support set."""
        rows = {digest: row for row, digest in enumerate(self.photos)}
        supports = {
            word: {"shown": [rows[d] for d in support.shown], "not_shown": [rows[d] for d in support.not_shown]}
            for word, support in self.supports.items()
        }
        classifiers = {
            word: {"weights": each.weights.tolist(), "photos": each.photos} for word, each in self.classifiers.items()
        }
        write_stored(folder / _LIST, {"digests": list(rows), "lessons": supports, "classifiers": classifiers})
        texts = np.stack([support.text for support in self.supports.values()])
        write_arrays(folder / _ARRAYS, {"texts": texts, "photos": np.stack(list(self.photos.values()))})

    @classmethod
    def read(cls, folder: Path) -> "SupportSets":
        stored = read_stored(folder / _LIST)
        digests, (texts, photos) = stored["digests"], read_arrays(folder / _ARRAYS, "texts", "photos")
        supports = {
            word: SupportSet(text, *(tuple(digests[row] for row in rows[name]) for name in ("shown", "not_shown")))
            for (word, rows), text in zip(stored["lessons"].items(), texts, strict=True)
        }
        classifiers = {
            word: Classifier(np.array(each["weights"], np.float32), each["photos"])
            for word, each in stored.get("classifiers", {}).items()
        }
        return cls(supports, dict(zip(digests, photos, strict=True)), classifiers)


def write_photo_counts(folder: Path, counts: Mapping[str, int]) -> None:
    """Writes `COUNTS_FILE`."""
    write_stored(folder / COUNTS_FILE, {"photos": dict(counts)})


def photo_counts(folder: Path) -> dict[str, int]:
    """How many photos taught each of the words in a folder of trained weights."""
    if is_file(folder / COUNTS_FILE):
        return dict(read_stored(folder / COUNTS_FILE)["photos"])
    if is_file(folder / _LIST):  # Releases 1 and 2 kept the support sets here, and no counts.
        return {word: len(rows["shown"]) for word, rows in read_stored(folder / _LIST)["lessons"].items()}
    return {each.word: 1 for each in read_taught(folder)}
