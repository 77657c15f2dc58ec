"""The figures on `val` that choose each head's best epoch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.formats.boxes import iou
from deixis.formats.dataset import HIT_IOU
from deixis.formats.records import read_records
from deixis.formats.tokens import tokenize_all
from deixis.models.pragmatic.hearing import TOKENS, pooled, speaker_log_probs, traced_listener
from deixis.models.pragmatic.lens import Lens
from deixis.models.pragmatic.listener import Listener
from deixis.models.pragmatic.scenes import MAX_WORDS, scene_of, scene_spec
from deixis.models.pragmatic.speaker import ContextSpeaker
from deixis.models.taught.known import KnownWords
from deixis.models.token_ids import UNKNOWN, token_ids


class _Validation:
    def __init__(self, lens: Lens, shards: Sequence[Path]) -> None:
        self._lens = lens
        self._shards = shards
        self._see = tf.function(lambda *parts: scene_of(lens, *parts), reduce_retracing=True, autograph=False)

    def _photos(self) -> Iterator[tuple[dict[str, Any], list[list[str]], np.ndarray, np.ndarray]]:
        """Each photo's scene, its phrases' words and tokens [T, L], and which boxes are right [T, N]."""
        ids = token_ids(self._lens.words)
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
            scene = self._see(record.box_features[: len(boxes)], boxes, size)
            yield scene, phrases, tokens, iou(boxes, boxes)[targets] >= HIT_IOU


class ListenerValidation(_Validation):
    def __init__(self, listener: Listener, lens: Lens, shards: Sequence[Path], every_word: KnownWords) -> None:
        super().__init__(lens, shards)
        self._hear = traced_listener(listener, lens)
        self._vectors = dict(zip(every_word.words, every_word.vectors, strict=True))

    def __call__(self) -> dict[str, float]:
        """The loss comes first and chooses: on a few hundred objects it is steadier than precision."""
        chances: list[float] = []
        hits: list[bool] = []
        for scene, phrases, tokens, is_right in self._photos():
            vectors = np.zeros((*tokens.shape, self._lens.width), np.float32)
            for row, words in zip(vectors, phrases, strict=True):
                row[: len(words)] = np.reshape([self._vectors[word] for word in words], (-1, self._lens.width))
            scores = np.exp(pooled(self._hear(scene, tokens, vectors).log_probs))
            chances.extend(np.sum(scores * is_right, axis=1))
            hits.extend(is_right[range(len(scores)), scores.argmax(axis=1)])
        return {"val_loss": float(-np.log(np.maximum(chances, 1e-9)).mean()), "val_precision": float(np.mean(hits))}


class SpeakerValidation(_Validation):
    def __init__(self, speaker: ContextSpeaker, shards: Sequence[Path]) -> None:
        super().__init__(speaker.lens, shards)
        specs = [scene_spec(speaker.lens), TOKENS]
        self._score = tf.function(lambda *parts: speaker_log_probs(speaker, *parts), specs, autograph=False)

    def __call__(self) -> dict[str, float]:
        """The negative log-likelihood a token, and precision@1 as a listener."""
        surprise, count = 0.0, 0
        hits: list[bool] = []
        for scene, _, tokens, is_right in self._photos():
            log_probs = self._score(scene, tokens).numpy()
            surprise -= np.where(is_right, log_probs, -np.inf).max(axis=1).sum()
            count += int(np.count_nonzero(tokens)) + len(tokens)
            hits.extend(is_right[range(len(tokens)), log_probs.argmax(axis=1)])
        return {"val_loss": float(surprise / count), "val_precision": float(np.mean(hits))}
