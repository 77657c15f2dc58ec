"""A few crops of the training features, kept in a detector's run so that learning new classes does not erase its own.

This is rehearsal with exemplars, as in iCaRL (Rebuffi et al. 2017). The crops have pixels, so they are never published.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from deixis.core.errors import DeixisError
from deixis.models.detectors.dense.examples import Example, crop
from deixis.models.detectors.dense.views import CLOSE_UP

MEMORY_FILE = "memory.safetensors"
_CELLS = 20_000


def save_memory(examples: Sequence[Example], folder: Path, random: np.random.Generator) -> None:
    """Keeps crops around objects of each class in turn: at least one of every class, and about `_CELLS` in all."""
    objects = [(example, index) for example in examples for index in example.objects()]
    by_class = defaultdict(list)
    for position in random.permutation(len(objects)):
        example, index = objects[position]
        by_class[example.class_ids[index]].append((example, index))
    tensors: dict[str, np.ndarray] = {}
    cells = 0
    for number, (example, index) in enumerate(
        filter(None, itertools.chain(*itertools.zip_longest(*by_class.values())))
    ):
        if cells >= _CELLS and number >= len(by_class):
            break
        side = np.clip(math.ceil(1.5 * example.in_cells(example.load())[index, 2:].max()), CLOSE_UP // 2, CLOSE_UP)
        features, boxes = crop(example, int(side), index, random)
        tensors[f"{number}.features"] = np.ascontiguousarray(features)
        tensors[f"{number}.boxes"] = boxes / np.tile(features.shape[1::-1], 2).astype(np.float32)
        tensors[f"{number}.class_ids"] = example.class_ids
        cells += math.prod(features.shape[:2])
    (folder / MEMORY_FILE).write_bytes(safetensors.numpy.save(tensors))


def load_memory(folder: Path) -> list[Example]:
    """None, for a detector that was parted from its run."""
    if not (path := folder / MEMORY_FILE).exists():
        return []
    try:
        stored = safetensors.numpy.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise DeixisError(
            f"{path} is damaged ({error}), and without it the earlier classes would be forgotten. "
            "Restore it, or train on the old and the new photos together."
        ) from error
    return [
        Example(partial(stored.__getitem__, f"{i}.features"), stored[f"{i}.boxes"], stored[f"{i}.class_ids"])
        for i in range(len(stored) // 3)
    ]
