"""Streams records as training batches: each sentence with its target and freshly drawn negatives."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from deixis.formats.cropping import overlaps
from deixis.formats.dataset import HIT_IOU
from deixis.formats.records import stream_records
from deixis.models.batching import batch_sentences
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.settings import LossSettings
from deixis.models.refexp.speaker import locate_in_photo
from deixis.models.token_ids import UNKNOWN, token_ids

MIRRORED_WORDS = [("left", "right"), ("leftmost", "rightmost"), ("lefthand", "righthand"), ("l", "r")]


class SpeakerBatches:
    def __init__(
        self,
        shards: Sequence[Path],
        feature_size: int,
        words: Sequence[str],
        loss: LossSettings,
        batch_size: int,
    ) -> None:
        self._shards = shards
        self._feature_size = feature_size
        self._lexicon = Lexicon(words)
        self._loss = loss
        self._batch_size = batch_size
        self._mirror_of = mirrored_ids(words, self._lexicon.size)

    def __call__(self, seed: int) -> tf.data.Dataset:
        """One pass of {tokens [B, L], photo [B, D], regions [B, R, D], locations [B, R, 5], is_real [B, R]}."""
        photos = stream_records(self._shards, self._feature_size, seed).enumerate()
        sentences = photos.map(lambda index, record: self._examples(record, tf.stack([seed, index]))).unbatch()
        return batch_sentences(sentences, self._batch_size, seed)

    def _examples(self, record: dict[str, Any], seed: Any) -> dict[str, Any]:
        negative_seed, mirror_seed = tf.unstack(tf.random.split(seed))
        targets = tf.cast(record["sentence/box"], tf.int32)
        negatives, is_real = draw_negatives(record, targets, self._loss, negative_seed)
        chosen = tf.concat([targets[:, None], negatives], axis=1)
        tokens = self._lexicon.encode(record["sentence/text"])
        locations = tf.gather(locate_in_photo(record["box/xywh"], record["photo/size"]), chosen)
        if self._loss.mirror:
            # The features stay: an ImageNet CNN is trained to see a photo and its mirror image alike.
            is_mirrored = tf.random.stateless_uniform(tf.shape(targets), mirror_seed) < 0.5
            left, top, right, bottom, area = tf.unstack(locations, axis=-1)
            mirrored = tf.stack([1 - right, top, 1 - left, bottom, area], axis=-1)
            locations = tf.where(is_mirrored[:, None, None], mirrored, locations)
            tokens = tf.where(is_mirrored[:, None], tf.gather(self._mirror_of, tokens), tokens)
        return {
            "tokens": tokens,
            "photo": tf.repeat(record["photo/features"][None], tf.size(targets), axis=0),
            "regions": tf.gather(record["box/features"], chosen),
            "locations": locations,
            "is_real": tf.pad(is_real, [[0, 0], [1, 0]], constant_values=True),
        }


def draw_negatives(record: dict[str, Any], targets: Any, loss: LossSettings, seed: Any) -> tuple[Any, Any]:
    """For targets [S], distinct box indices [S, K] and whether each is a real negative (section 6.1).

    Where the kind asked for runs out, boxes of other classes stand in, and then true boxes for detected ones.
    """
    noise_seed, hardness_seed = tf.unstack(tf.random.split(seed))
    boxes, is_detected = record["box/xywh"], record["box/is_detected"]
    is_usable = overlaps(tf.gather(boxes, targets), boxes) < HIT_IOU
    if loss.negatives != "hard_detected":
        is_usable &= ~is_detected
    priority = 1 + tf.random.stateless_uniform(tf.shape(is_usable), noise_seed) + tf.where(is_detected, 4.0, 0.0)
    if loss.negatives != "easy_true":
        is_hard = tf.gather(record["box/category"], targets)[:, None] == record["box/category"]
        wants_hard = tf.random.stateless_uniform(tf.shape(targets), hardness_seed) < loss.hard_share
        priority += tf.where(is_hard & wants_hard[:, None], 2.0, 0.0)
    count = loss.negative_count
    priority, indices = tf.math.top_k(tf.pad(tf.where(is_usable, priority, 0.0), [[0, 0], [0, count]]), count)
    return tf.where(priority > 0, indices, targets[:, None]), priority > 0


def mirrored_ids(words: Sequence[str], size: int) -> Any:
    ids, mirror_of = token_ids(words), list(range(size))
    for pair in MIRRORED_WORDS:
        for word, opposite in (pair, pair[::-1]):
            if word in ids:
                mirror_of[ids[word]] = ids.get(opposite, UNKNOWN)
    return tf.constant(mirror_of)
