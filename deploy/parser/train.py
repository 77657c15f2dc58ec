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

from deixis.core.files import write_stored
from deixis.core.limits import MAX_WORDS
from deixis.core.processor import multiplies_bfloat16
from deixis.models.encoders.minilm import MiniLm
from deixis.models.refexp.language.labels import FLAGS, RELATIONS, ROLES
from deixis.models.refexp.language.network import SHIPPED, Logits, ParserNetwork
from deixis.models.settings import TrainingSettings
from deixis.models.training.loop import Task, train_task
from deploy.parser.corpus import digest, labelled_phrases
from deploy.parser.markup import Phrase, Word
from deploy.parser.variations import Variations

WORDS_A_BATCH, MOST_A_BATCH = 640, 96
ONE_HELD_OUT_IN = 30
REPEATS = {"blocks": 4, "rooms": 2, "contrasts": 3}
"""People's long sentences are few beside those that a model wrote, and count for more, as do the hardest of those."""
VARIED = 0.9
COMMON = 20
"""How often a word must occur for its typos to be mended."""
SPEC = {
    **dict.fromkeys(("words", "marks"), tf.TensorSpec([None, None], tf.string)),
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


def batches_of(examples: Iterable[tuple[Phrase, set[str]]]) -> Iterator[Batch]:
    """The phrases of a batch are of one length, so no word is padding."""

    def stacked(rows: list[dict[str, Any]]) -> Batch:
        return {name: np.array([row[name] for row in rows], SPEC[name].dtype.as_numpy_dtype) for name in SPEC}

    waiting = defaultdict(list)
    for phrase, names in examples:
        if (length := len(words := phrase.words())) <= MAX_WORDS:
            said = {"words": [word.text for word in words], "marks": [word.mark for word in words]}
            waiting[length].append(labels_of(phrase, names) | said)
            if len(waiting[length]) == min(WORDS_A_BATCH // length, MOST_A_BATCH):
                yield stacked(waiting.pop(length))
    yield from map(stacked, waiting.values())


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
    parser.add_argument("--steps", type=int, default=5_000)
    parser.add_argument("--afresh", action="store_true", help="from random weights, and not from the shipped ones")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    keras.utils.set_random_seed(0)
    learnt, held_out = [], defaultdict(list)
    for name, phrases in labelled_phrases(arguments.data).items():
        for phrase in phrases:
            if int(digest([word.text for word in phrase.words()]), 16) % ONE_HELD_OUT_IN:
                learnt += [phrase] * REPEATS.get(name, 1)
            else:
                held_out[name].append((phrase, set()))
    network = ParserNetwork() if arguments.afresh else ParserNetwork.read(SHIPPED)
    encoder = MiniLm("bfloat16" if multiplies_bfloat16() else "float32")

    def examples(seed: int) -> Iterator[tuple[Phrase, set[str]]]:
        variations, chance = Variations(learnt, seed), random.Random(seed)
        while phrase := chance.choice(learnt):
            yield variations.of(phrase) if chance.random() < VARIED else (phrase, set())

    def logits_of(batch: Batch, training: bool = False) -> Logits:
        return network.logits(encoder, batch["words"], batch["marks"], batch["is_name"], training)

    traced = tf.function(logits_of, [SPEC])

    def exact_share(some: Iterable[tuple[Phrase, set[str]]]) -> float:
        return float(np.concatenate([is_exact(traced(batch), batch) for batch in batches_of(some)]).mean())

    task = Task(
        network,
        lambda batch, training: loss_of(logits_of(batch, training), batch),
        lambda seed: tf.data.Dataset.from_generator(lambda: batches_of(examples(seed)), output_signature=SPEC),
        lambda: {name: exact_share(some) for name, some in held_out.items()},
        keeps_last=True,
    )
    settings = TrainingSettings(
        epochs=4, steps_per_epoch=arguments.steps // 4, learning_rate=0.0008, weight_decay=0.05, clip_norm=5
    )
    with tempfile.TemporaryDirectory() as scratch:
        train_task(task, settings, Path(scratch), Path(scratch))
    network.write(arguments.out)
    write_stored(arguments.out / "parser.json", known_words(learnt))


if __name__ == "__main__":
    main()
