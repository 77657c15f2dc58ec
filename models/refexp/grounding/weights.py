"""The few weights that grounding learns, what they weigh, and their two files."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from deixis.core.files import read_stored, write_stored
from deixis.models.few_shot.background import BACKGROUND_FILE
from deixis.models.refexp.listeners.settings import WHITENING_FILE
from deixis.models.weights import read_arrays, write_arrays

WEIGHTS_FILES = ("composition.json", "composition.safetensors")
ENCODER_HEAD_FILES = (*WEIGHTS_FILES, WHITENING_FILE, "words.json", "words.safetensors", BACKGROUND_FILE)
"""All that a model without listeners needs to make use of SigLIP, and to be taught."""
_ARRAYS = ("name_vectors", "class_probe")

KIND_TERMS = {
    "bias": (0.5, 0.5, -2.0, -1.0, -2.0),
    "detector": (0.1, 0.1, 0, 0, 0),
    "probe": (0.1, 0.1, 0, 0, 0),
    "both": (0.6, 0.5, 0, 0, 0),
    "similarity": (0, 0, 0.8, 0.5, 0.2),
    "lead over other boxes": (0.2, 0.2, 0.5, 0.4, 0.3),
    "other names": (0, 0, -0.3, -0.3, -0.3),
    "open detector": (0, 0.1, 0, 0.3, 0.9),
    "lead over its other boxes": (0, 0.1, 0, 0.4, 1),
    "likeness": (0, 0, 1, 1, 0),
    "added": (0, 0, 0, 0, 0),
    "area": (0, 0, 0, 0, 0.5),
    "confidence": (1, 1, 0, 0, 0),
}
"""Of the log-odds that a box is what a noun names. The usual weights are for a class and for an open noun, each
without and with the open detector, and last for the boxes that it adds for an open noun."""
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
    "crop": 0.3,
    "crop's focus": 0.2,
}
"""Of a box's logit for a phrase, with their usual weights."""
LISTENERS_ALONE = {"listeners": 0.6, "speaker": 0.2, "similarity": 0.2, "confidence": 0.6, "crop": 0.3}
"""Their weights where none are fitted, which are about those that suit RefCOCO."""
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
_GATES_OF_RELEASE_2 = 9


def gated(terms: dict[str, float], stored: np.ndarray | None = None) -> list[float]:
    """Weights [gates * terms]: the usual ones, under any that were `stored` when there were fewer of either."""
    table = np.pad([list(terms.values())], [(0, len(GATES) - 1), (0, 0)])
    if stored is not None:
        table[: len(stored), : stored.shape[1]] = stored
    return table.ravel().tolist()


@dataclass(frozen=True, eq=False)
class Weights:
    """What turns evidence into chances: of a box's kind, of its being meant, and of a match."""

    probed: Sequence[str]
    """The classes that the probe knows."""
    class_probe: np.ndarray
    """[features, probed]"""
    names: Sequence[str]
    """What a box may be called: the classes, and then everyday names."""
    name_vectors: np.ndarray
    names_boxes: bool
    """False if the data had no classes. Then only the learnt speaker has its words for things."""
    kinds: Sequence[Sequence[float]] = tuple(zip(*KIND_TERMS.values(), strict=True))
    boxes: Sequence[float] = tuple(gated(BOX_TERMS))
    match: Sequence[float] | None = tuple(gated(MATCH_TERMS))
    """None if nothing absent was learnt."""
    trusts_detector: bool = False
    """Whether a trained detector alone answered `val` best, where a phrase has only classes, colours and places."""

    @classmethod
    def of_listeners(cls, width: int, learnt_absence: bool) -> "Weights":
        """Those by which the listeners and the speaker answer alone, for an encoder of that `width`."""
        boxes = gated(dict.fromkeys(BOX_TERMS, 0.0) | LISTENERS_ALONE)
        match = gated(dict.fromkeys(MATCH_TERMS, 0.0) | {"listeners": 2.0}) if learnt_absence else None
        empty = (), np.zeros((width + 3, 0)), (), np.zeros((0, width))
        return cls(*empty, names_boxes=False, boxes=boxes, match=match)

    def write(self, folder: Path) -> None:
        others = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in _ARRAYS}
        write_stored(folder / WEIGHTS_FILES[0], others | {"gates": len(GATES)})
        write_arrays(folder / WEIGHTS_FILES[1], {name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def read(cls, folder: Path) -> "Weights":
        """Release 2's are migrated: it numbered the probe's classes, and had fewer gates, terms and kinds."""
        stored = read_stored(folder / WEIGHTS_FILES[0])
        stored |= zip(_ARRAYS, read_arrays(folder / WEIGHTS_FILES[1], *_ARRAYS), strict=True)
        if "classes" in stored:
            stored["probed"] = [stored["classes"][number] for number in stored["probed"]]
        stored["kinds"] = [*stored["kinds"], stored["kinds"][-1]][: len(KIND_TERMS["bias"])]
        for name, terms in (("boxes", BOX_TERMS), ("match", MATCH_TERMS)):
            if stored[name]:
                stored[name] = gated(terms, np.reshape(stored[name], (stored.get("gates", _GATES_OF_RELEASE_2), -1)))
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})
