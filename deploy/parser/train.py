"""Trains the parser that comes with the package: `python -m deploy.parser.train ../shared/data`."""

import argparse
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from more_itertools import chunked

from deixis.core.files import write_stored
from deixis.core.limits import MAX_WORDS
from deixis.core.progress import progress
from deixis.models.encoders.minilm import shared_minilm
from deixis.models.refexp.language.labels import FLAGS, RELATIONS, ROLES
from deixis.models.refexp.language.network import FEATURES, SHIPPED, Logits, ParserNetwork, word_vectors
from deixis.models.settings import TrainingSettings
from deixis.models.training.loop import Task, train
from deploy.parser.corpus import labelled_phrases
from deploy.parser.markup import Phrase, Word
from deploy.parser.variations import Variations

WORDS_A_BATCH, MOST_A_BATCH = 640, 96
VAL_SHARE = 0.04
VAL_ONLY = "blocks"
"""That set has no `train`, so its labels only measure."""
COMMON = 20
"""How often a word must occur for its typos to be mended."""
SPEC = {
    "vectors": tf.TensorSpec([None, None, FEATURES], tf.float16),
    "flags": tf.TensorSpec([None, None, len(FLAGS)], tf.int32),
    "is_plural": tf.TensorSpec([None], tf.int32),
} | dict.fromkeys(("is_name", "roles", "relations", "heads"), tf.TensorSpec([None, None], tf.int32))

Batch = dict[str, Any]


def labels_of(whole: Phrase, names: set[str]) -> dict[str, Any]:
    """What `Logits` should say of it."""
    places = list(whole.places())
    numbers = {(id(phrase), index): number for number, (phrase, index) in enumerate(places, 1)}
    heads = {id(phrase): numbers[id(phrase), phrase.head()] if phrase.relation else 0 for phrase in whole.phrases()}
    outer = {id(part): phrase for phrase in whole.phrases() for part in phrase.parts if not isinstance(part, Word)}
    rows = defaultdict(list)
    for number, (phrase, index) in enumerate(places, 1):
        word, is_head = phrase.parts[index], heads[id(phrase)] == number
        rows["is_name"].append(word.text in names)
        rows["roles"].append(ROLES.index(word.role))
        rows["flags"].append(
            [word.orders, word.is_negated, is_head and phrase.is_negated, is_head and phrase.is_alternative]
        )
        rows["relations"].append(1 + RELATIONS.index(phrase.relation) if is_head else 0)
        rows["heads"].append(heads[id(outer[id(phrase)] if is_head else phrase)])
    return {**rows, "is_plural": whole.is_plural}


def batches_of(examples: Iterable[tuple[Phrase, set[str]]], label: str) -> list[Batch]:
    """The phrases of a batch are of one length, so nothing is padded. MiniLM is frozen, and so runs only once."""
    by_length = defaultdict(list)
    for phrase, names in examples:
        by_length[len(phrase.words())].append((phrase, names))
    groups = [
        group
        for length, some in by_length.items()
        for group in chunked(some, min(WORDS_A_BATCH // length, MOST_A_BATCH))
        if length <= MAX_WORDS
    ]
    encoder, texts = shared_minilm(), tf.TensorSpec([None, None], tf.string)
    encode = tf.function(lambda *parts: tf.cast(word_vectors(encoder, *parts), tf.float16), [texts, texts])
    batches = []
    for group in progress(label, groups, unit="batch"):
        labels = [labels_of(*each) for each in group]
        said = ([[getattr(word, part) for word in phrase.words()] for phrase, _ in group] for part in ("text", "mark"))
        batch = {name: np.array([each[name] for each in labels], np.int32) for name in labels[0]}
        batches.append(batch | {"vectors": encode(*map(tf.constant, said)).numpy()})
    return batches


def loss_of(logits: Logits, batch: Batch) -> Any:
    def entropy(name: str) -> Any:
        return ops.sparse_categorical_crossentropy(batch[name], getattr(logits, name), from_logits=True)

    def yes_or_no(name: str) -> Any:
        return ops.binary_crossentropy(ops.cast(batch[name], "float32"), getattr(logits, name), from_logits=True)

    counts = ops.cast(batch["roles"] != ROLES.index("idle"), "float32")
    by_word = entropy("roles") + entropy("relations") + counts * (entropy("heads") + ops.sum(yes_or_no("flags"), -1))
    # A batch of long phrases has few of them, so each word counts alike, and not each phrase.
    return (ops.sum(by_word, axis=1) + yes_or_no("is_plural")) * ops.cast(ops.shape(by_word)[0], "float32") / 64


def is_exact(logits: Logits, batch: Batch) -> np.ndarray:
    """[B]: whether every label of a phrase is right."""
    is_right = {name: np.argmax(getattr(logits, name), -1) == batch[name] for name in ("roles", "relations", "heads")}
    has_flags = ((np.asarray(logits.flags) > 0) == batch["flags"]).all(axis=-1)
    is_idle = batch["roles"] == ROLES.index("idle")
    by_word = is_right["roles"] & (is_idle | (is_right["relations"] & is_right["heads"] & has_flags))
    return by_word.all(axis=1) & ((np.asarray(logits.is_plural) > 0) == batch["is_plural"])


def known_words(phrases: Sequence[Phrase]) -> dict[str, list[str]]:
    """The words that were often idle, and those that often told a place, a size or a relation."""
    counts = Counter((word.text, word.role) for phrase in phrases for word in phrase.words())
    idle = {text for (text, role), count in counts.items() if role == "idle" and count >= 2}
    open_roles = ("noun", "attribute", "unread", "foreign")
    common = {text for (text, role), count in counts.items() if role not in open_roles and count >= COMMON}
    return {"idle": sorted(idle), "common": sorted(common)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--variations", type=int, default=12, help="of each labelled phrase")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--out", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    keras.utils.set_random_seed(0)
    chance, learnt, held_out = random.Random(0), [], defaultdict(list)
    for name, phrases in labelled_phrases(arguments.data).items():
        for phrase in phrases:
            is_held_out = name == VAL_ONLY or chance.random() < VAL_SHARE
            (held_out[name] if is_held_out else learnt).append(phrase)
    variations = Variations(learnt, 0)

    def examples() -> Iterator[tuple[Phrase, set[str]]]:
        yield from ((phrase, set()) for phrase in learnt)
        for _ in range(arguments.variations):
            yield from map(variations.of, chance.sample(learnt, len(learnt)))

    batches, network = batches_of(examples(), "encoding"), ParserNetwork()
    val = {name: batches_of(((each, set()) for each in phrases), name) for name, phrases in held_out.items()}

    def logits_of(batch: Batch, training: bool = False) -> Logits:
        return network(ops.cast(batch["vectors"], "float32"), batch["is_name"], training=training)

    traced = tf.function(logits_of, [SPEC])
    task = Task(
        network,
        lambda batch, training: loss_of(logits_of(batch, training), batch),
        lambda seed: tf.data.Dataset.from_generator(
            lambda: random.Random(seed).sample(batches, len(batches)), output_signature=SPEC
        ),
        lambda: {
            name: float(np.concatenate([is_exact(traced(b), b) for b in some]).mean()) for name, some in val.items()
        },
        keeps_last=True,
    )
    settings = TrainingSettings(
        epochs=arguments.epochs, steps_per_epoch=len(batches), learning_rate=0.002, weight_decay=0.05, clip_norm=5
    )
    with tempfile.TemporaryDirectory() as scratch:
        train(task, settings, Path(scratch), Path(scratch))
    network.write(arguments.out)
    write_stored(arguments.out / "parser.json", known_words(learnt))


if __name__ == "__main__":
    main()
