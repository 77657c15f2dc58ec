"""Trains the phrase tagger that comes with the package, on phrases drawn from its grammar. It needs no data."""

import argparse
import functools
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from deixis.models.refexp.tagger.english import parts_of_speech
from deixis.models.refexp.tagger.labels import HEADS, ROLES
from deixis.models.refexp.tagger.network import SHIPPED, TaggerNetwork, WordFeatures
from deixis.models.refexp.tagger.sampling import PhraseSampler
from deixis.models.refexp.tagger.wordings import grammar_words
from deixis.models.settings import TrainingSettings
from deixis.models.training.loop import Task, train

BATCH_SIZE = 64
LONGEST = 40
ID_DROPOUT = 0.06
"""How often a word is given only by its kind, as a synonym that the grammar lacks would be."""
MISSPELT = 0.1
STRAY = 0.015
"""How often a noun or an adjective is no known word at all, and how often any word at all comes between two."""
SPEC = {
    "features": tf.TensorSpec([None, None, 4], tf.int32),
    "roles": tf.TensorSpec([None, None], tf.int32),
    "heads": tf.TensorSpec([None, len(HEADS)], tf.int32),
}


def batches(features: WordFeatures, seed: int) -> Iterator[dict[str, Any]]:
    """The phrases of a batch are of one length, so nothing is padded."""
    chance, features_of, waiting = random.Random(seed), functools.cache(features.of), defaultdict(list)
    strays = [word for word, kind in parts_of_speech().items() if kind[:2] in ("RB", "VB")] + ["?"] * 3_000
    for words, roles, labels in PhraseSampler(seed):
        rows = []
        for word, role in zip(words, roles, strict=True):
            known = features_of(word)
            if role.endswith(("noun", "modifier")) and chance.random() < MISSPELT:
                known = (0, 0, 0, known[3])
            rows.append((known[0] * (chance.random() > ID_DROPOUT), *known[1:], ROLES.index(role)))
            if role == "other" and chance.random() < STRAY:
                rows.append((*features_of(chance.choice(strays)), 0))
        if len(rows) <= LONGEST:
            waiting[len(rows)].append((rows, [each.index(labels.get(name, each[0])) for name, each in HEADS.items()]))
        if len(waiting[len(rows)]) == BATCH_SIZE:
            tagged, heads = (np.array(part, np.int32) for part in zip(*waiting.pop(len(rows)), strict=True))
            yield {"features": tagged[..., :4], "roles": tagged[..., 4], "heads": heads}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5_000)
    parser.add_argument("--out", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    keras.utils.set_random_seed(0)
    kinds, tags = (sorted(set(each.values())) for each in (parts_of_speech(), WordFeatures.grammar_tags()))
    features = WordFeatures(sorted(grammar_words()), kinds, tags)
    network = TaggerNetwork(features)

    def loss(batch: dict[str, Any], training: bool) -> Any:
        roles, heads = network(batch["features"])
        total = ops.sum(ops.sparse_categorical_crossentropy(batch["roles"], roles, from_logits=True), axis=1) / 2
        for index, logits in enumerate(heads):
            total += ops.sparse_categorical_crossentropy(batch["heads"][:, index], logits, from_logits=True)
        return total

    unseen, traced = list(islice(batches(features, 0), 30)), tf.function(lambda batch: loss(batch, False), [SPEC])
    task = Task(
        network,
        loss,
        lambda seed: tf.data.Dataset.from_generator(lambda: batches(features, seed), output_signature=SPEC),
        lambda: {"val_loss": float(np.mean([traced(batch) for batch in unseen]))},
        keeps_last=True,
    )
    settings = TrainingSettings(
        epochs=5, steps_per_epoch=arguments.steps // 5, learning_rate=0.006, weight_decay=0.03, clip_norm=2
    )
    with tempfile.TemporaryDirectory() as scratch:
        train(task, settings, Path(scratch), Path(scratch))
    network.write(arguments.out)


if __name__ == "__main__":
    main()
