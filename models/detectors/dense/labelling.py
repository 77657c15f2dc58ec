"""The trained detector as a `Detector`: boxes from its own head or from the stock detector, with the user's classes."""

from functools import cached_property
from pathlib import Path
from typing import Any

import tensorflow as tf

from deixis.core.limits import MAX_BOXES
from deixis.data.language.class_names import ClassName
from deixis.models.detectors.dense.choice import CONFIDENT, LEAST_CONFIDENCE, WEIGHTS_FILE, Choice
from deixis.models.detectors.dense.crop_probe import CropProbe, Crops
from deixis.models.detectors.dense.detector import DenseDetector, Found
from deixis.models.detectors.dense.encoder import DenseEncoder
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.detector import Detections, Detector
from deixis.models.encoders.image_text import ImageTextEncoder

_STOCK_LABEL_WEIGHT = 0.75
"""Where the stock detector knows a class by name, it has seen far more of it than ours has."""
_CROWD = 50
"""DETR has 100 proposals, and misses more and more objects past about this many (Carion et al. 2020, figure 12)."""
_LEAST_LISTED, _LISTED_AN_OBJECT = 100, 3
"""Weak boxes are listed for average precision and as candidates for phrases. COCO's own scores take 100."""


class ClassDetector:
    """The backbone, the trained head and whatever else its `Choice` names, from pixels to detections."""

    def __init__(
        self,
        settings: DenseSettings,
        folder: Path,
        choice: Choice | None = None,
        encoder: ImageTextEncoder | None = None,
        weights: str = WEIGHTS_FILE,
    ) -> None:
        """`folder` holds the trained `weights`, and the `Choice` unless it is given.

        `encoder` is one to share for a closer look. Whoever gives it tracks its layers.
        """
        choice = choice or Choice.read(folder)
        self.dense = DenseDetector.load(folder, weights)
        self.settings, self._names = settings.grown_to(self.dense.settings.weights), choice.names
        self.stock: Detector | None = choice.stock.build() if choice.stock else None
        self.probe = CropProbe.load(folder) if choice.closer_look else None
        self._own_towers = ImageTextEncoder(choice.closer_look) if choice.closer_look and not encoder else None
        self._towers = encoder or self._own_towers
        self.classes, self.max_boxes = self.dense.classes, settings.max_boxes or MAX_BOXES
        self.grid = self.dense.settings.grid or 0
        self.identity: tuple[Any, ...] = (self.grid,)

    @cached_property
    def encoder(self) -> DenseEncoder:
        with tf.init_scope():
            return DenseEncoder.pretrained(self.settings, self.grid)

    @property
    def layers(self) -> list[Any]:
        layers = [self.encoder, self.dense, *(self.stock.layers if self.stock else [])]
        if self._own_towers:
            _ = self._own_towers.encode, self._own_towers.pool  # Crops need no text tower.
            layers += self._own_towers.layers
        return [*layers, self.probe] if self.probe else layers

    def encode(self, photo: Any) -> dict[str, Any]:
        return {"features": self.encoder.encode(photo), **(self.stock.encode(photo) if self.stock else {})}

    def detect(self, encoded: dict[str, Any], size: Any) -> Detections:
        """A confidence is the chance that the box fits an object and that its label is right."""
        return self.finish(self.find(encoded, size), self._crops(encoded))

    def classify(self, encoded: dict[str, Any], size: Any, boxes: Any) -> Any:
        boxes = tf.cast(boxes, tf.float32)
        class_probs = self.dense.classify(encoded["features"], size[::-1], boxes).class_probs
        return self.probe.classify(boxes, class_probs, self._crops(encoded)) if self.probe else class_probs

    def find(self, encoded: dict[str, Any], size: Any) -> Found:
        """The part of `detect` that needs no pixels."""
        found = tuple(self.dense.detect(encoded["features"], size[::-1]))
        if self.stock:
            own, stock = found, self._from_stock(self.stock.detect(encoded, size), encoded, size)
            is_crowd = _count_confident(own[2]) > tf.maximum(_count_confident(stock[2]), _CROWD)
            found = tf.cond(is_crowd, lambda: own, lambda: stock)
        boxes, class_probs, confidences = found
        return Found(boxes, class_probs, tf.where(tf.reduce_all(boxes[:, 2:] > 0, axis=1), confidences, 0.0))

    def finish(self, found: Found, crops: Crops) -> Detections:
        """The rest of `detect`: the closer look, if it takes one, and then the best boxes in order."""
        boxes, class_probs, confidences = self.probe.revise(found, crops) if self.probe else found
        confident = _count_confident(confidences)
        if self.settings.max_boxes:
            confident = tf.minimum(confident, self.settings.max_boxes)
        most = tf.minimum(tf.maximum(_LISTED_AN_OBJECT * confident, _LEAST_LISTED), self.max_boxes)
        count = tf.math.count_nonzero(confidences >= LEAST_CONFIDENCE, dtype=tf.int32)
        confidences, kept = tf.math.top_k(confidences, tf.minimum(count, most))
        class_probs = tf.gather(class_probs, kept)
        labels = tf.gather(list(self.classes), tf.argmax(class_probs, axis=1))
        return Detections(tf.gather(boxes, kept), labels, confidences, class_probs, confident)

    def _crops(self, encoded: dict[str, Any]) -> Crops:
        def crops(boxes: Any) -> Any:
            assert self._towers is not None
            return self._towers.crops(encoded["photo"], boxes)

        return crops

    def _from_stock(self, found: Detections, encoded: dict[str, Any], size: Any) -> tuple[Any, Any, Any]:
        class_probs, chances = self.dense.classify(encoded["features"], size[::-1], found.boxes)
        is_named = _same_names(found.labels, self._names)
        named = tf.math.divide_no_nan(is_named, tf.reduce_sum(is_named, axis=1, keepdims=True))
        trust = _STOCK_LABEL_WEIGHT * tf.reduce_max(is_named, axis=1, keepdims=True)
        class_probs = trust * named + (1 - trust) * class_probs
        chances = trust[:, 0] + (1 - trust[:, 0]) * chances
        return found.boxes, class_probs, found.confidences * chances * tf.reduce_max(class_probs, axis=1)


def _count_confident(confidences: Any) -> Any:
    return tf.math.count_nonzero(confidences >= CONFIDENT, dtype=tf.int32)


def _same_names(labels: Any, names: tuple[ClassName, ...]) -> Any:
    """float32 [M, C]: 1 where one of the stock detector's `labels` [M] is a name of the class."""
    spoken = [(text, index) for index, name in enumerate(names) for text in name.singulars]
    texts, classes = map(list, zip(*spoken, strict=True))
    return tf.cast(labels[:, None] == tf.constant(texts), tf.float32) @ tf.one_hot(classes, len(names))
