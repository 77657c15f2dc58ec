"""What composition learns, and its two files."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.files import read_stored, write_stored
from deixis.models.weights import read_arrays, write_arrays

_ARRAYS = ("name_vectors", "colour_vectors", "class_probe", "colour_probe")

KIND_TERMS = {
    "bias": (0.5, 0.5, -2.0, -1.0),
    "detector": (0.1, 0.1, 0, 0),
    "probe": (0.1, 0.1, 0, 0),
    "both": (0.6, 0.5, 0, 0),
    "similarity": (0, 0, 0.8, 0.5),
    "lead over other boxes": (0.2, 0.2, 0.5, 0.4),
    "other names": (0, 0, -0.3, -0.3),
    "open detector": (0, 0.1, 0, 0.3),
    "lead over its other boxes": (0, 0.1, 0, 0.4),
    "likeness": (0, 0, 1, 1),
    "added": (0, 0, 0, 0),
    "area": (0, 0, 0, 0),
    "confidence": (1, 1, 0, 0),
}
"""Of the log-odds that a box is what a noun names. The usual weights are for a class and for any other noun, each
without and with the open detector."""
BOX_TERMS = {
    "listeners": 0.3,
    "listeners of the clause": 0.1,
    "speaker": 0.1,
    "similarity": 0.2,
    "confidence": 0.5,
    "kind": 0.3,
    "colour": 0.2,
    "program": 0.5,
    "program's fit": 0.1,
    "added": 0.0,
    "layout": 0.3,
}
"""Of a box's logit for a phrase, with their usual weights."""
MATCH_TERMS = {
    "bias": 2.0,
    "listeners": 0.2,
    "listeners of the clause": 0.2,
    "similarity": 0.0,
    "kind": 0.5,
    "landmark": 0.2,
    "program": 0.5,
    "colour": 0.5,
}
"""Of the log-odds that any box fits."""
GATES = (
    *("always", "landmark", "landmark seen", "strict", "wordy", "no noun", "no class", "doubt", "long"),
    *("part", "negation", "count", "class landmark"),
)
"""What a phrase is like, from 0 to 1. Each has a weight of its own for every box term and match term."""
_FIRST_GATES = 9
"""How many there are in a file that doesn't say."""


def gated(terms: dict[str, float]) -> list[float]:
    """The usual weights [gates * terms]."""
    return [*terms.values(), *[0.0] * (len(terms) * (len(GATES) - 1))]


@dataclass(frozen=True, eq=False)
class Composition:
    classes: Sequence[str]
    """The detector's, and then those that only the data has."""
    detector_classes: int
    probed: Sequence[int]
    """The classes that the probe knows."""
    names: Sequence[str]
    """What a box may be called: `classes`, and then everyday names."""
    name_vectors: np.ndarray
    colour_vectors: np.ndarray
    class_probe: np.ndarray
    colour_probe: np.ndarray
    """Both are [features, outputs]."""
    names_boxes: bool
    """False if the data has no classes. Then only the learnt speaker has its words for things."""
    kinds: Sequence[Sequence[float]] = tuple(zip(*KIND_TERMS.values(), strict=True))
    boxes: Sequence[float] = tuple(gated(BOX_TERMS))
    match: Sequence[float] | None = tuple(gated(MATCH_TERMS))
    """None if nothing absent was learnt."""

    def write(self, folder: Path) -> None:
        others = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in _ARRAYS}
        write_stored(folder / "composition.json", others | {"gates": len(GATES)})
        write_arrays(folder / "composition.safetensors", {name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def read(cls, folder: Path) -> "Composition":
        arrays: dict[str, Any] = dict(
            zip(_ARRAYS, read_arrays(folder / "composition.safetensors", *_ARRAYS), strict=True)
        )
        stored = read_stored(folder / "composition.json")
        gates = stored.pop("gates", _FIRST_GATES)
        for name, terms in (("boxes", BOX_TERMS), ("match", MATCH_TERMS)):
            if stored[name]:  # A gate or a term that came after the model was fitted has no say.
                table = np.reshape(stored[name], (gates, -1))
                stored[name] = (
                    np.pad(table, [(0, len(GATES) - gates), (0, len(terms) - table.shape[1])]).ravel().tolist()
                )
        return cls(**stored | arrays)

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / "composition.json").exists()
