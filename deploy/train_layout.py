"""Trains the layout listener that comes with the package: `python deploy/train_layout.py ../shared/data`."""

import argparse
import gzip
import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from deixis.models.refexp.listeners.layout import SHIPPED_LAYOUT, LayoutNetwork
from deixis.models.settings import TrainingSettings
from deixis.models.token_ids import PAD, UNKNOWN, token_ids
from deixis.models.training.loop import Task, mean_loss, train_task
from deixis.preprocessing.tokens import tokenize_all

BATCH = 256
VAL_EVERY = 25
"""One photo of this many is held out."""
LEAST_COUNT = 8
"""How often a word must occur to have an embedding."""
LONGEST = 20
"""Words. Hardly any of the phrases has more."""
WORD_DROPOUT = 0.04
"""The share of words that training hides, so that the unknown word has an embedding too."""
JITTER = 0.02
"""How far training moves a box, as a share of its sides. A detector's boxes are no more exact."""
USUAL_SIZES = ((500, 375), (375, 500), (640, 427), (427, 640), (640, 480), (480, 640), (612, 612), (640, 640))
"""Of COCO's photos, smallest first."""
SPEC = {
    "tokens": tf.TensorSpec([None, None], tf.int32),
    "boxes": tf.TensorSpec([None, None, 4]),
    "sizes": tf.TensorSpec([None, 2]),
    "kinds": tf.TensorSpec([None, None]),
    "targets": tf.TensorSpec([None], tf.int32),
}

Batch = dict[str, Any]


class Examples(NamedTuple):
    """P phrases whose photos all have N boxes, so that no box is padding."""

    tokens: np.ndarray
    boxes: np.ndarray
    sizes: np.ndarray
    classes: np.ndarray
    """[P, N]: the index of the first box that has the same class."""
    targets: np.ndarray


def estimated_size(boxes: np.ndarray) -> np.ndarray:
    """The smallest usual size that holds the boxes [N, 4]. Where they end close to its edge, that is the edge."""
    extent = (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    size = np.array(next((size for size in USUAL_SIZES if (extent <= np.add(size, 2)).all()), extent))
    return np.where(extent > 0.98 * size, extent, size).astype(np.float32)


def read_photos(path: Path) -> list[dict[str, Any]]:
    """Those with a choice of boxes, each with its `phrases`: pairs of words and the index of a box."""
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        photos = [photo for photo in map(json.loads, lines) if len(photo["boxes"]) > 1]
    said = [photo.get("refcoco", []) + photo.get("refcoco+", []) for photo in photos]
    words = iter(tokenize_all([text for pairs in said for text, _ in pairs]))
    for photo, pairs in zip(photos, said, strict=True):
        photo["phrases"] = [(next(words)[:LONGEST], target) for _, target in pairs]
    return photos


def examples_of(photos: Sequence[dict[str, Any]], ids: dict[str, int]) -> list[Examples]:
    by_count = defaultdict(list)
    for photo in photos:
        boxes = np.array(photo["boxes"], np.float32)
        size, classes = estimated_size(boxes), np.array([photo["classes"].index(name) for name in photo["classes"]])
        for words, target in photo["phrases"]:
            tokens = [ids.get(word, UNKNOWN) for word in words] + [PAD] * (LONGEST - len(words))
            by_count[len(boxes)].append((tokens, boxes, size, classes, target))
    return [Examples(*map(np.array, zip(*rows, strict=True))) for rows in by_count.values()]


def simulated_kinds(classes: np.ndarray, targets: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    """[B, N]: what a fallible reader of nouns might say, given the true classes."""
    rows, per_phrase = np.arange(len(targets)), (len(targets), 1)
    # The usual log-odds of a member and of any other box.
    high, low = chance.uniform(0.5, 3.5, per_phrase), chance.uniform(-5, 0, per_phrase)
    is_member = classes == classes[rows, targets, None]
    # "Woman" fits only some of a class, and "animal" fits several classes.
    is_dropped = chance.random(classes.shape) < chance.choice([0.03, 0.4], per_phrase, p=[0.75, 0.25])
    # A reader that is surer of its rejections misses the meant box less often.
    is_dropped[rows, targets] = chance.random(len(targets)) < 0.25 / (1 + np.exp(-low[:, 0]))
    is_member |= np.take_along_axis(chance.random(classes.shape), classes, axis=1) < 0.1
    noise = chance.normal(size=classes.shape) * chance.uniform(0.3, 1.5, per_phrase)
    kinds = 1 / (1 + np.exp(-np.where(is_member & ~is_dropped, high, low) - noise))
    has_no_noun = chance.random(per_phrase) < 0.2
    return np.where(has_no_noun, 1.0, kinds)


def batches_of(groups: Sequence[Examples], seed: int, training: bool = False) -> Iterator[Batch]:
    """One shuffled pass. Training moves the boxes and hides words. Mirroring the photos as well did not help."""
    chance = np.random.default_rng(seed)
    parts = [
        (group, rows)
        for group in groups
        for rows in np.array_split(chance.permutation(len(group.targets)), -(-len(group.targets) // BATCH))
    ]
    for index in chance.permutation(len(parts)):
        group, rows = parts[index]
        tokens, boxes, sizes, classes, targets = (each[rows] for each in group)
        kinds = simulated_kinds(classes, targets, chance)
        if training:
            boxes = boxes + JITTER * np.tile(boxes[..., 2:], 2) * chance.normal(size=boxes.shape)
            tokens = np.where((chance.random(tokens.shape) < WORD_DROPOUT) & (tokens != PAD), UNKNOWN, tokens)
        yield {"tokens": tokens, "boxes": boxes, "sizes": sizes, "kinds": kinds, "targets": targets}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--out", type=Path, default=SHIPPED_LAYOUT)
    arguments = parser.parse_args()
    keras.utils.set_random_seed(0)
    photos = read_photos(arguments.data / "phrases" / "refcoco.jsonl.gz")
    learnt = [photo for index, photo in enumerate(photos) if index % VAL_EVERY]
    counts = Counter(word for photo in learnt for words, _ in photo["phrases"] for word in words)
    network = LayoutNetwork(sorted(word for word, count in counts.items() if count >= LEAST_COUNT))
    ids = token_ids(network.words)
    examples, held_out = examples_of(learnt, ids), examples_of(photos[::VAL_EVERY], ids)

    def losses(batch: Batch, training: bool) -> Any:
        log_probs = network(batch["tokens"], batch["boxes"], batch["sizes"], batch["kinds"], training=training)
        each = -tf.reduce_sum(log_probs * tf.one_hot(batch["targets"], tf.shape(log_probs)[1]), axis=1)
        # A rare number of boxes makes a small batch, whose phrases must not count for more.
        return each * tf.cast(tf.size(each), tf.float32) / BATCH if training else each

    def dataset(*given: Any) -> tf.data.Dataset:
        return tf.data.Dataset.from_generator(lambda: batches_of(*given), output_signature=SPEC)

    task = Task(network, losses, lambda seed: dataset(examples, seed, True), mean_loss(losses, dataset(held_out, 0)))
    steps = sum(1 for _ in batches_of(examples, 0))
    settings = TrainingSettings(
        epochs=arguments.epochs, steps_per_epoch=steps, learning_rate=0.004, weight_decay=0.3, clip_norm=2
    )
    with tempfile.TemporaryDirectory() as scratch:
        train_task(task, settings, Path(scratch), Path(scratch))
    network.write(arguments.out)


if __name__ == "__main__":
    main()
