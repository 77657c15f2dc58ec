"""What the speaker's training needs: its first weights, batches with freshly drawn negatives, and figures on `val`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU
from deixis.data.stored.records import read_records, stream_records
from deixis.models.lexicon import Lexicon, batch_sentences
from deixis.models.refexp.mmi.grounder import MmiGrounder
from deixis.models.refexp.mmi.settings import LossSettings, SpeakerSettings
from deixis.models.refexp.mmi.speaker import Speaker, locate_in_photo
from deixis.models.settings import SearchSettings
from deixis.models.token_ids import SPECIAL_TOKENS, UNKNOWN, token_ids
from deixis.models.weights import Moments
from deixis.preprocessing.cropping import overlaps


def initial_speaker(
    settings: SpeakerSettings, words: int, feature_size: int, last_layer: list[np.ndarray], shards: Sequence[Path]
) -> Speaker:
    """An untrained speaker, standardised on `shards` if asked. `last_layer` is the CNN's kernel and bias, or empty."""
    width = len(last_layer[1]) if last_layer else 0
    speaker = Speaker(settings, len(SPECIAL_TOKENS) + words, feature_size, width)
    speaker.last_layer.set_weights(last_layer)
    if settings.standardise:
        features, locations = Moments(), Moments()
        for record in read_records(shards):
            photo = record.photo
            boxes = np.array([region.box for region in photo.regions], np.float32).reshape(-1, 4)
            features.add(record.box_features[: len(boxes)])
            locations.add(np.asarray(locate_in_photo(boxes, np.array([photo.width, photo.height], np.float32))))
        features.assign_to(speaker.feature_mean, speaker.feature_scale)
        locations.assign_to(speaker.location_mean, speaker.location_scale)
    return speaker


MIRRORED_WORDS = [("left", "right"), ("leftmost", "rightmost"), ("lefthand", "righthand"), ("l", "r")]


class SpeakerBatches:
    """Sentences with their own region and its negatives."""

    def __init__(
        self, shards: Sequence[Path], feature_size: int, words: Sequence[str], loss: LossSettings, batch_size: int
    ) -> None:
        self._shards = shards
        self._feature_size = feature_size
        self._lexicon = Lexicon(words)
        self._loss = loss
        self._batch_size = batch_size
        self._mirror = Mirror(words)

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
            is_mirrored, tokens = self._mirror(tokens, mirror_seed, 0.5)
            left, top, right, bottom, area = tf.unstack(locations, axis=-1)
            mirrored = tf.stack([1 - right, top, 1 - left, bottom, area], axis=-1)
            locations = tf.where(is_mirrored[:, None, None], mirrored, locations)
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


class Mirror:
    """Swaps the words for left and right. `opposites` has each token's opposite, or else itself, int32 [V]."""

    def __init__(self, words: Sequence[str]) -> None:
        ids, opposites = token_ids(words), list(range(len(SPECIAL_TOKENS) + len(words)))
        for pair in MIRRORED_WORDS:
            for word, opposite in (pair, pair[::-1]):
                if word in ids:
                    opposites[ids[word]] = ids.get(opposite, UNKNOWN)
        self.opposites = tf.constant(opposites)

    def __call__(self, tokens: Any, seed: Any, share: float) -> tuple[Any, Any]:
        """Draws the sentences that are of the mirrored photo, bool [S], and swaps their words in `tokens` [S, L]."""
        is_mirrored = tf.random.stateless_uniform(tf.shape(tokens)[:1], seed) < share
        return is_mirrored, tf.where(is_mirrored[:, None], tf.gather(self.opposites, tokens), tokens)


class Validation:
    """The speaker's figures on `val`."""

    def __init__(self, speaker: Speaker, words: Sequence[str], shards: Sequence[Path]) -> None:
        self._grounder = MmiGrounder(speaker, words, SearchSettings())
        self._shards = shards

    def __call__(self) -> dict[str, float]:
        """Precision@1 among true boxes, if any photo has several, and the negative log-likelihood a token."""
        hits: list[bool] = []
        nll, tokens = 0.0, 0
        for record in read_records(self._shards):
            photo = record.photo
            questions = [(index, s.text) for index, region in enumerate(photo.regions) for s in region.sentences]
            if not questions:
                continue
            targets, texts = zip(*questions, strict=True)
            boxes = np.array([region.box for region in photo.regions])
            size = np.array([photo.width, photo.height], np.float32)
            visual = self._grounder.encode(
                record.photo_features, record.box_features[: len(boxes)], boxes.astype(np.float32), size
            )
            log_likelihoods, lengths = map(np.asarray, self._grounder.log_likelihoods(visual, tf.constant(texts)))
            nll -= float(log_likelihoods[range(len(targets)), targets].sum())
            tokens += int(lengths.sum())
            if len(boxes) > 1:
                hits.extend((iou(boxes, boxes)[targets, log_likelihoods.argmax(axis=1)] >= HIT_IOU) & (lengths > 0))
        precision = {"val_precision": float(np.mean(hits))} if hits else {}
        return precision | {"val_loss": nll / max(tokens, 1)}
