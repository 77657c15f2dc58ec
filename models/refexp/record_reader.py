"""Asks a speaker about one photo, from its stored features."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from deixis.formats.dataset import Box
from deixis.formats.records import Record, boxes_of
from deixis.models.refexp.grounder import Grounder, posterior
from deixis.models.refexp.settings import Prior
from deixis.models.refexp.storage import TrainedSpeaker
from deixis.models.settings import SearchSettings


def record_readers(trained: Path, search: SearchSettings, prior: Prior) -> Callable[[Record], "RecordReader"]:
    stored = TrainedSpeaker.load(trained)
    return functools.partial(RecordReader, Grounder(stored.speaker, stored.words, search), prior=prior)


class RecordReader:
    def __init__(self, grounder: Grounder, record: Record, prior: Prior = "uniform") -> None:
        self._grounder = grounder
        self._photo = photo = record.photo
        self._prior = prior
        boxes = np.asarray(boxes_of(photo), np.float32).reshape(-1, 4)
        size = np.asarray([photo.width, photo.height], np.float32)
        self._visual = grounder.see(record.photo_features, record.box_features, boxes, size).numpy()

    def describe(self, regions: Sequence[int]) -> list[str]:
        if not regions:
            return []
        texts, _ = self._grounder.speak(self._visual[list(regions)])
        return [text.decode() for text in texts.numpy()]

    def rank(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], np.ndarray]:
        """The true or the detected boxes, and p(R|S,I) [T, N]."""
        true_count = len(self._photo.regions)
        chosen = slice(true_count, None) if among_detected else slice(true_count)
        boxes = boxes_of(self._photo)[chosen]
        priors = np.ones(len(boxes), np.float32)
        if among_detected and self._prior == "confidence":
            priors[:] = [detection.confidence for detection in self._photo.detections]
        if not (texts and boxes):
            return boxes, np.zeros((len(texts), len(boxes)))
        log_likelihoods, lengths = self._grounder.log_likelihoods(self._visual[chosen], tf.constant(texts))
        return boxes, posterior(log_likelihoods, priors).numpy() * (lengths.numpy() > 0)[:, None]
