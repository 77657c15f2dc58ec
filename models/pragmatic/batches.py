"""Streams records as training batches for the listener and the speaker."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from deixis.formats.dataset import TEMPLATE_SOURCE
from deixis.formats.records import stream_records
from deixis.formats.tokens import tokenize
from deixis.models.batching import SHUFFLED_SENTENCES, batch_sentences
from deixis.models.lexicon import Lexicon
from deixis.models.pragmatic.geometry import mirrored
from deixis.models.pragmatic.lens import Lens
from deixis.models.pragmatic.scenes import HEARD_AS_THEY_ARE, MAX_WORDS, phrase_inputs, scene_of
from deixis.models.pragmatic.settings import ListenerSettings
from deixis.models.pragmatic.speaker import aspects_of, places_of
from deixis.models.refexp.batches import draw_negatives, mirrored_ids
from deixis.models.refexp.settings import LossSettings
from deixis.models.taught.known import KnownWords
from deixis.models.token_ids import UNKNOWN

BOX_BUCKETS = (5, 9, 16)
WORD_BUCKETS = (3, 6)
"""Examples with like numbers of boxes and words go together, since padding costs as much as they do."""


class _Batches:
    def __init__(self, shards: Sequence[Path], lens: Lens, batch_size: int) -> None:
        self._shards = shards
        self._lens = lens
        self._batch_size = batch_size
        self._lexicon = Lexicon(lens.words)
        self._mirror_of = mirrored_ids(lens.words, self._lexicon.size)

    def _sentences(self, seed: int) -> tf.data.Dataset:
        def examples(index: Any, record: dict[str, Any]) -> dict[str, Any]:
            is_true = ~record["box/is_detected"]
            record |= {name: tf.boolean_mask(part, is_true) for name, part in record.items() if name.startswith("box/")}
            scene = scene_of(self._lens, record["box/features"], record["box/xywh"], record["photo/size"])
            return self._examples(record, scene, tf.unstack(tf.random.split(tf.stack([seed, index]))))

        records = stream_records(self._shards, self._lens.feature_size, seed)
        records = records.filter(lambda record: tf.reduce_any(record["sentence/box"] >= 0))
        return records.enumerate().map(examples).unbatch()

    def _examples(self, record: dict[str, Any], scene: dict[str, Any], seeds: list[Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _mirror(self, tokens: Any, seed: Any, share: float) -> tuple[Any, Any]:
        """Which sentences are of the mirrored photo, and the tokens with left and right swapped in those."""
        is_mirrored = tf.random.stateless_uniform(tf.shape(tokens)[:1], seed) < share
        return is_mirrored, tf.where(is_mirrored[:, None], tf.gather(self._mirror_of, tokens), tokens)


class ListenerBatches(_Batches):
    """`every_word` covers all in the records, however rare."""

    def __init__(
        self,
        shards: Sequence[Path],
        lens: Lens,
        batch_size: int,
        settings: ListenerSettings,
        every_word: KnownWords,
    ) -> None:
        super().__init__(shards, lens, batch_size)
        self._settings = settings
        words = every_word.words
        self._rows = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, tf.range(len(words))), 0)
        self._vectors = tf.Variable(every_word.vectors, trainable=False)

    def __call__(self, seed: int) -> tf.data.Dataset:
        """One pass of what `Listener` takes, and `target` [B]."""

        def trimmed(example: dict[str, Any]) -> dict[str, Any]:
            length = tf.math.count_nonzero(example["tokens"])
            return example | {name: example[name][:length] for name in ("tokens", "codes", "similarities")}

        def bucket(example: dict[str, Any]) -> Any:
            by_boxes = tf.math.count_nonzero(tf.shape(example["boxes"])[0] > BOX_BUCKETS)
            return by_boxes * (len(WORD_BUCKETS) + 1) + tf.math.count_nonzero(tf.size(example["tokens"]) > WORD_BUCKETS)

        sentences = self._sentences(seed).map(trimmed).filter(lambda example: tf.size(example["tokens"]) > 0)
        return sentences.shuffle(SHUFFLED_SENTENCES, seed).group_by_window(
            bucket, lambda _, examples: examples.padded_batch(self._batch_size), self._batch_size
        )

    def _examples(self, record: dict[str, Any], scene: dict[str, Any], seeds: list[Any]) -> dict[str, Any]:
        words = tokenize(record["sentence/text"]).to_tensor()[:, :MAX_WORDS]
        tokens = tf.where(words == "", 0, self._lexicon.table.lookup(words))
        is_mirrored, tokens = self._mirror(tokens, seeds[0], 0.5 * self._settings.mirror)
        # SigLIP can't tell left from right, so those words are never hidden.
        is_hidden = tf.random.stateless_uniform(tf.shape(tokens), seeds[1]) < self._settings.word_dropout
        is_hidden &= (tokens > 0) & (tf.gather(self._mirror_of, tokens) == tokens)
        vectors = tf.gather(self._vectors, self._rows.lookup(words))
        count = tf.shape(tokens)[0]
        return phrase_inputs(self._lens, scene, tf.where(is_hidden, UNKNOWN, tokens), vectors) | {
            **{name: tf.repeat(scene[name][None], count, axis=0) for name in HEARD_AS_THEY_ARE},
            "boxes": tf.where(is_mirrored[:, None, None], mirrored(scene["boxes"]), scene["boxes"]),
            "target": tf.cast(record["sentence/box"], tf.int32),
        }


class SpeakerBatches(_Batches):
    def __init__(self, shards: Sequence[Path], lens: Lens, batch_size: int, loss: LossSettings) -> None:
        super().__init__(shards, lens, batch_size)
        self._loss = loss

    def __call__(self, seed: int) -> tf.data.Dataset:
        """One pass of {tokens [B, L], aspects [B, R, 3, D], colours [B, R, 120], places [B, R, 31], is_real [B, R]}."""
        return batch_sentences(self._sentences(seed), self._batch_size, seed)

    def _examples(self, record: dict[str, Any], scene: dict[str, Any], seeds: list[Any]) -> dict[str, Any]:
        boxes, targets = scene["boxes"], tf.cast(record["sentence/box"], tf.int32)
        # Templates teach the names of things that nobody described. Elsewhere they would only stiffen the style.
        is_template = record["sentence/source"] == TEMPLATE_SOURCE
        is_described = tf.reduce_any((targets[:, None] == targets) & ~is_template, axis=1)
        is_used = (targets >= 0) & ~(is_template & is_described)
        targets, texts = (tf.boolean_mask(part, is_used) for part in (targets, record["sentence/text"]))

        negatives, is_real = draw_negatives(record, targets, self._loss, seeds[0])
        chosen = tf.concat([targets[:, None], negatives], axis=1)
        is_mirrored, tokens = self._mirror(self._lexicon.encode(texts), seeds[1], 0.5 * self._loss.mirror)
        places = [tf.gather(places_of(b, scene["aspect"], scene["likeness"]), chosen) for b in (mirrored(boxes), boxes)]
        return {
            "tokens": tokens,
            "aspects": tf.gather(aspects_of(scene["views"], boxes, scene["likeness"]), chosen),
            "colours": tf.gather(scene["colours"], chosen),
            "places": tf.where(is_mirrored[:, None, None], *places),
            "is_real": tf.pad(is_real, [[0, 0], [1, 0]], constant_values=True),
        }
