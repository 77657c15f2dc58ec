"""Asks a grounder about a data set's photos. The networks' answers come from the feature cache, and fill it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.core.errors import DeixisError
from deixis.data.dataset import Box
from deixis.data.media.pixels import read_pixels
from deixis.data.stored.records import Record, boxes_of
from deixis.models.detectors.cached import CachedDetector, CachedOpenDetector
from deixis.models.encoders.cached import CachedEncoder
from deixis.models.graph_functions import unoptimised
from deixis.models.refexp.grounding.grounder import Grounder
from deixis.models.refexp.grounding.view import Candidates, Pixels
from deixis.models.refexp.listeners.appearance import box_features


@dataclass(frozen=True)
class CachedGrounder:
    """Call it with a record. Its box features are a trained detector's `class_probs`, or else `box_features`."""

    grounder: Grounder
    encoder: CachedEncoder | None = None
    stock_detector: CachedDetector | None = None
    open_detector: CachedOpenDetector | None = None

    def __call__(self, record: Record) -> "CachedReader":
        return CachedReader(self, record)


class CachedReader(Pixels):
    """The `Perception` of one photo, and the questions that scoring asks of it."""

    def __init__(self, model: CachedGrounder, record: Record) -> None:
        super().__init__(read_pixels(record.photo))
        self._model: Any = model
        self._grounder, self.photo = model.grounder, record.photo
        is_trained = self._grounder.model.is_trained
        self._features = (
            {} if is_trained else dict(zip(_keys(boxes_of(record.photo)), record.box_features, strict=True))
        )
        self.candidates = []
        """The true boxes, and the detected ones."""
        for boxes, confidences, class_probs in map(record.candidates, (False, True)):
            array = np.array(boxes, np.float32).reshape(-1, 4)
            if not is_trained:
                class_probs = model.stock_detector.classify(self.photo, array) if model.stock_detector else array[:, :0]
            self.candidates.append(Candidates(array, confidences, class_probs))

    def ask(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], dict[str, np.ndarray]]:
        """The boxes, and the outputs as `find` or `locate` gives them."""
        given = self.candidates[among_detected]
        with unoptimised():
            outputs, added = self._grounder.locate(self, given, tf.constant(texts, tf.string), among_detected)
        boxes = list(map(Box._make, np.vstack([given.boxes, added.boxes]).tolist()))
        return boxes, {name: part.numpy() for name, part in outputs.items()}

    def rank(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], np.ndarray]:
        boxes, outputs = self.ask(texts, among_detected)
        return boxes, outputs["scores"]

    def match(self, texts: Sequence[str], among_detected: bool) -> np.ndarray:
        return self.ask(texts, among_detected)[1]["match"]

    def describe(self, regions: Sequence[int]) -> list[str]:
        if not regions:
            return []
        order = [*regions, *(index for index in range(len(self.photo.regions)) if index not in regions)]
        given = Candidates(*(part[order] for part in self.candidates[False]))
        with unoptimised():
            said = self._grounder.describe(self, given, tf.fill([len(order)], ""), len(regions), True)
        return [text.decode() for text in said.texts[:, 0].numpy()]

    def detections(self) -> Candidates:
        if not (detector := self._model.stock_detector):
            return self.candidates[True]
        found = detector.detect(self.photo)
        return Candidates(found.boxes, found.confidences, found.class_probs)

    def features(self, boxes: Any) -> np.ndarray:
        if missing := [box for box in _keys(boxes) if box not in self._features]:
            computed = box_features(
                self._model.encoder.towers, self._patches, self.pixels, np.array(missing, np.float32)
            )
            self._features |= zip(missing, computed.numpy(), strict=True)
        return np.stack([self._features[box] for box in _keys(boxes)])

    def crops(self, boxes: Any) -> Any:
        return self._model.encoder.crops(self.photo, boxes.numpy())

    def embed_texts(self, texts: Any) -> Any:
        return self._model.encoder.embed_texts([text.decode() for text in texts.numpy()])

    def proposals(self) -> Any:
        return self._model.open_detector.encode(self.photo)

    def embed_nouns(self, nouns: Any) -> Any:
        return self._model.open_detector.embed([noun.decode() for noun in nouns.numpy()])

    @cached_property
    def _patches(self) -> np.ndarray:
        [frames] = self._model.encoder.patches_of([self.photo])
        if isinstance(frames, DeixisError):
            raise frames
        return frames[0]


def _keys(boxes: Any) -> list[tuple[float, ...]]:
    return list(map(tuple, np.float32(boxes).reshape(-1, 4).tolist()))
