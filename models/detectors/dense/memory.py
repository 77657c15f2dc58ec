"""A few crops of the training features, kept in a detector's run so that learning new classes does not erase its own.

This is rehearsal with exemplars, as in iCaRL (Rebuffi et al. 2017). The crops have pixels, so they are never published.
The same file keeps the vectors that a `CropProbe` learnt from.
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
from deixis.models.detectors.dense.examples import Example, crop_cells
from deixis.models.detectors.dense.migration import upgraded_features
from deixis.models.detectors.dense.views import CLOSE_UP, cell_counts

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
        features, boxes = crop_cells(example, int(side), index, random)
        tensors[f"{number}.features"] = np.ascontiguousarray(features)
        tensors[f"{number}.boxes"] = boxes / cell_counts(features)
        tensors[f"{number}.class_ids"] = example.class_ids
        cells += math.prod(features.shape[:2])
    (folder / MEMORY_FILE).write_bytes(safetensors.numpy.save(tensors))


def load_memory(folder: Path, channels: int) -> list[Example]:
    """None, for a detector that was parted from its run."""
    stored = _read(folder)

    def features(number: int) -> np.ndarray:
        kept = stored[f"{number}.features"]
        return kept if kept.shape[2] == channels else upgraded_features(kept)

    return [
        Example(partial(features, i), stored[f"{i}.boxes"], stored[f"{i}.class_ids"])
        for i in range(sum(name.endswith(".features") for name in stored))
    ]


def save_crop_vectors(folder: Path, encoder: str, vectors: np.ndarray, class_ids: np.ndarray) -> None:
    """Adds `vectors` [N, D] and their `class_ids` [N]. `encoder` tells the network that made them from any other."""
    added: dict[str, np.ndarray] = {
        f"{encoder}.vectors": vectors.astype(np.float16),
        f"{encoder}.vector_ids": class_ids.astype(np.int32),
    }
    (folder / MEMORY_FILE).write_bytes(safetensors.numpy.save(_read(folder) | added))


def load_crop_vectors(folder: Path, encoder: str) -> tuple[np.ndarray, np.ndarray] | None:
    """None, unless the model there has a probe on the same encoder and is still with its run."""
    if f"{encoder}.vectors" not in (stored := _read(folder)):
        return None
    return stored[f"{encoder}.vectors"].astype(np.float32), stored[f"{encoder}.vector_ids"]


def _read(folder: Path) -> dict[str, np.ndarray]:
    if not (path := folder / MEMORY_FILE).exists():
        return {}
    try:
        return safetensors.numpy.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise DeixisError(
            f"{path} is damaged ({error}), and without it the earlier classes would be forgotten. "
            "Restore it, or train on the old and the new photos together."
        ) from error
