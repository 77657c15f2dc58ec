"""The figures on `val` that choose the speaker's best epoch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from deixis.formats.boxes import iou
from deixis.formats.dataset import HIT_IOU
from deixis.formats.records import read_records
from deixis.models.refexp.grounder import Grounder
from deixis.models.refexp.speaker import Speaker
from deixis.models.settings import SearchSettings


class Validation:
    def __init__(self, speaker: Speaker, words: Sequence[str], shards: Sequence[Path]) -> None:
        self._grounder = Grounder(speaker, words, SearchSettings())
        self._shards = shards

    def __call__(self) -> dict[str, float]:
        """Precision@1 among true boxes, if any photo has several, and the negative log-likelihood a token."""
        hits: list[bool] = []
        surprise, tokens = 0.0, 0
        for record in read_records(self._shards):
            photo = record.photo
            questions = [(index, s.text) for index, region in enumerate(photo.regions) for s in region.sentences]
            if not questions:
                continue
            targets, texts = zip(*questions, strict=True)
            boxes = np.array([region.box for region in photo.regions])
            size = np.array([photo.width, photo.height], np.float32)
            visual = self._grounder.see(
                record.photo_features, record.box_features[: len(boxes)], boxes.astype(np.float32), size
            )
            log_likelihoods, lengths = map(np.asarray, self._grounder.log_likelihoods(visual, tf.constant(texts)))
            surprise -= float(log_likelihoods[range(len(targets)), targets].sum())
            tokens += int(lengths.sum())
            if len(boxes) > 1:
                hits.extend((iou(boxes, boxes)[targets, log_likelihoods.argmax(axis=1)] >= HIT_IOU) & (lengths > 0))
        precision = {"val_precision": float(np.mean(hits))} if hits else {}
        return precision | {"val_loss": surprise / max(tokens, 1)}
