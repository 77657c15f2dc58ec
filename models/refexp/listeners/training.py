"""What the heads' training needs: batches streamed from records, and the figures on `val` that choose an epoch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.core.limits import MAX_WORDS
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, TEMPLATE_SOURCE
from deixis.data.stored.records import read_records, stream_records
from deixis.models.few_shot.known import KnownWords
from deixis.models.lexicon import SHUFFLED_SENTENCES, Lexicon, batch_sentences
from deixis.models.refexp.listeners.appearance import appearance_of, appearance_spec
from deixis.models.refexp.listeners.geometry import mirrored
from deixis.models.refexp.listeners.inference import (
    LISTENER_INPUTS,
    TOKENS,
    phrase_inputs,
    pooled,
    speaker_log_probs,
    traced_listener,
)
from deixis.models.refexp.listeners.listener import Listener
from deixis.models.refexp.listeners.settings import ListenerSettings
from deixis.models.refexp.listeners.speaker import ContextSpeaker, aspects_of, places_of
from deixis.models.refexp.listeners.whitening import Whitening
from deixis.models.refexp.mmi.settings import LossSettings
from deixis.models.refexp.mmi.training import Mirror, draw_negatives
from deixis.models.token_ids import UNKNOWN, token_ids
from deixis.preprocessing.tokens import tokenize, tokenize_all

BOX_BUCKETS = (5, 9, 16)
WORD_BUCKETS = (3, 6)
"""Examples with like numbers of boxes and words go together, since padding costs as much as they do."""


class _Batches:
    def __init__(self, shards: Sequence[Path], whitening: Whitening, batch_size: int) -> None:
        self._shards = shards
        self._whitening = whitening
        self._batch_size = batch_size
        self._lexicon = Lexicon(whitening.words)
        self._mirror = Mirror(whitening.words)

    def _sentences(self, seed: int) -> tf.data.Dataset:
        def examples(index: Any, record: dict[str, Any]) -> dict[str, Any]:
            is_true = ~record["box/is_detected"]
            record |= {name: tf.boolean_mask(part, is_true) for name, part in record.items() if name.startswith("box/")}
            appearance = appearance_of(
                self._whitening, record["box/features"], record["box/xywh"], record["photo/size"]
            )
            return self._examples(record, appearance, tf.unstack(tf.random.split(tf.stack([seed, index]))))

        records = stream_records(self._shards, self._whitening.feature_size, seed)
        records = records.filter(lambda record: tf.reduce_any(record["sentence/box"] >= 0))
        return records.enumerate().map(examples).unbatch()

    def _examples(self, record: dict[str, Any], appearance: dict[str, Any], seeds: list[Any]) -> dict[str, Any]:
        raise NotImplementedError


class ListenerBatches(_Batches):
    """`every_word` covers all in the records, however rare."""

    def __init__(
        self,
        shards: Sequence[Path],
        whitening: Whitening,
        batch_size: int,
        settings: ListenerSettings,
        every_word: KnownWords,
    ) -> None:
        super().__init__(shards, whitening, batch_size)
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

    def _examples(self, record: dict[str, Any], appearance: dict[str, Any], seeds: list[Any]) -> dict[str, Any]:
        words = tokenize(record["sentence/text"]).to_tensor()[:, :MAX_WORDS]
        tokens = tf.where(words == "", 0, self._lexicon.table.lookup(words))
        is_mirrored, tokens = self._mirror(tokens, seeds[0], 0.5 * self._settings.mirror)
        # The encoder can't tell left from right, so those words are never hidden.
        is_hidden = tf.random.stateless_uniform(tf.shape(tokens), seeds[1]) < self._settings.word_dropout
        is_hidden &= (tokens > 0) & (tf.gather(self._mirror.opposites, tokens) == tokens)
        vectors = tf.gather(self._vectors, self._rows.lookup(words))
        count = tf.shape(tokens)[0]
        return phrase_inputs(self._whitening, appearance, tf.where(is_hidden, UNKNOWN, tokens), vectors) | {
            **{name: tf.repeat(appearance[name][None], count, axis=0) for name in LISTENER_INPUTS},
            "boxes": tf.where(is_mirrored[:, None, None], mirrored(appearance["boxes"]), appearance["boxes"]),
            "target": tf.cast(record["sentence/box"], tf.int32),
        }


class ContextSpeakerBatches(_Batches):
    """Sentences with their own box and its rivals, for the speaker that goes with the listeners."""

    def __init__(self, shards: Sequence[Path], whitening: Whitening, batch_size: int, loss: LossSettings) -> None:
        super().__init__(shards, whitening, batch_size)
        self._loss = loss

    def __call__(self, seed: int) -> tf.data.Dataset:
        """One pass of {tokens [B, L], aspects [B, R, 3, D], colours [B, R, 120], places [B, R, 31], is_real [B, R]}."""
        return batch_sentences(self._sentences(seed), self._batch_size, seed)

    def _examples(self, record: dict[str, Any], appearance: dict[str, Any], seeds: list[Any]) -> dict[str, Any]:
        boxes, targets = appearance["boxes"], tf.cast(record["sentence/box"], tf.int32)
        # Templates teach the names of things that nobody described. Elsewhere they would only stiffen the style.
        is_template = record["sentence/source"] == TEMPLATE_SOURCE
        is_described = tf.reduce_any((targets[:, None] == targets) & ~is_template, axis=1)
        is_used = (targets >= 0) & ~(is_template & is_described)
        targets, texts = (tf.boolean_mask(part, is_used) for part in (targets, record["sentence/text"]))

        negatives, is_real = draw_negatives(record, targets, self._loss, seeds[0])
        chosen = tf.concat([targets[:, None], negatives], axis=1)
        is_mirrored, tokens = self._mirror(self._lexicon.encode(texts), seeds[1], 0.5 * self._loss.mirror)
        places = [
            tf.gather(places_of(b, appearance["aspect"], appearance["affinity"]), chosen)
            for b in (mirrored(boxes), boxes)
        ]
        return {
            "tokens": tokens,
            "aspects": tf.gather(aspects_of(appearance["views"], boxes, appearance["affinity"]), chosen),
            "colours": tf.gather(appearance["colours"], chosen),
            "places": tf.where(is_mirrored[:, None, None], *places),
            "is_real": tf.pad(is_real, [[0, 0], [1, 0]], constant_values=True),
        }


class _Validation:
    def __init__(self, whitening: Whitening, shards: Sequence[Path]) -> None:
        self._whitening = whitening
        self._shards = shards
        self._encode = tf.function(
            lambda *parts: appearance_of(whitening, *parts), reduce_retracing=True, autograph=False
        )

    def _photos(self) -> Iterator[tuple[dict[str, Any], list[list[str]], np.ndarray, np.ndarray]]:
        """Each photo's appearance, its phrases' words and tokens [T, L], and which boxes are right [T, N]."""
        ids = token_ids(self._whitening.words)
        for record in read_records(self._shards):
            photo = record.photo
            targets = [index for index, region in enumerate(photo.regions) for _ in region.sentences]
            if not targets:
                continue
            texts = [sentence.text for region in photo.regions for sentence in region.sentences]
            phrases = [words[:MAX_WORDS] for words in tokenize_all(texts)]
            tokens = np.zeros((len(phrases), max(1, *map(len, phrases))), np.int32)
            for row, words in zip(tokens, phrases, strict=True):
                row[: len(words)] = [ids.get(word, UNKNOWN) for word in words]
            boxes = np.array([region.box for region in photo.regions], np.float32)
            size = np.array([photo.width, photo.height], np.float32)
            appearance = self._encode(record.box_features[: len(boxes)], boxes, size)
            yield appearance, phrases, tokens, iou(boxes, boxes)[targets] >= HIT_IOU


class ListenerValidation(_Validation):
    """A listener's figures on `val`."""

    def __init__(
        self, listener: Listener, whitening: Whitening, shards: Sequence[Path], every_word: KnownWords
    ) -> None:
        super().__init__(whitening, shards)
        self._listen = traced_listener(listener, whitening)
        self._vectors = dict(zip(every_word.words, every_word.vectors, strict=True))

    def __call__(self) -> dict[str, float]:
        """The loss comes first and chooses: on a few hundred objects it is steadier than precision."""
        chances: list[float] = []
        hits: list[bool] = []
        for appearance, phrases, tokens, is_right in self._photos():
            vectors = np.zeros((*tokens.shape, self._whitening.width), np.float32)
            for row, words in zip(vectors, phrases, strict=True):
                row[: len(words)] = np.reshape([self._vectors[word] for word in words], (-1, self._whitening.width))
            scores = np.exp(pooled(self._listen(appearance, tokens, vectors).log_probs))
            chances.extend(np.sum(scores * is_right, axis=1))
            hits.extend(is_right[range(len(scores)), scores.argmax(axis=1)])
        return {"val_loss": float(-np.log(np.maximum(chances, 1e-9)).mean()), "val_precision": float(np.mean(hits))}


class SpeakerValidation(_Validation):
    """A speaker's figures on `val`."""

    def __init__(self, speaker: ContextSpeaker, shards: Sequence[Path]) -> None:
        super().__init__(speaker.whitening, shards)
        specs = [appearance_spec(speaker.whitening), TOKENS]
        self._score = tf.function(lambda *parts: speaker_log_probs(speaker, *parts), specs, autograph=False)

    def __call__(self) -> dict[str, float]:
        """The negative log-likelihood a token, and precision@1 as a listener."""
        nll, count = 0.0, 0
        hits: list[bool] = []
        for appearance, _, tokens, is_right in self._photos():
            log_probs = self._score(appearance, tokens).numpy()
            nll -= np.where(is_right, log_probs, -np.inf).max(axis=1).sum()
            count += int(np.count_nonzero(tokens)) + len(tokens)
            hits.extend(is_right[range(len(tokens)), log_probs.argmax(axis=1)])
        return {"val_loss": float(nll / count), "val_precision": float(np.mean(hits))}
