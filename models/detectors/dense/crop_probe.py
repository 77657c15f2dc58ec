"""A closer look at a box: a linear probe on an image-text encoder's vector of its crop.

The detector sees an object as a few cells of a whole photo. A crop shows the detail that tells fine classes apart, but
it costs a pass of the encoder, so only boxes whose class is in doubt get one.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from deixis.models.detectors.dense.detector import Found
from deixis.models.weights import load_weights, read_arrays, save_weights

PROBE_FILE = "crop_probe.safetensors"
MOST_CROPS = 16
"""For one photo, which bounds the time of an answer."""
_SURE = 0.98
"""The detector's probabilities are calibrated, so a crop could mend at most one in fifty of the boxes past this."""
_PLAUSIBLE = 0.1
"""The least chance of being an object at which a detection is worth a crop."""
_TINY = 1e-6

# Where calibration starts.
USUAL_PROBE_MIXTURE = (0.7, 1.0)
"""For the detector's log probabilities and the probe's."""
USUAL_PROBE_CONFIDENCE = (1.0, 2.0, 2.0, 0.0)
"""For `confidence_evidence`, with a bias last. These keep the confidence of a box whose class is as sure as before."""

Crops = Callable[[Any], Any]
"""From one or more xywh boxes [K, 4] in a photo's pixels to their crops' unit vectors [K, D]."""


class CropProbe(keras.Layer):
    """Revises the classes and confidences of the boxes that the detector is unsure of."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(trainable=False)
        self.kernel = self.add_weight((width, classes), "zeros")
        self.bias = self.add_weight((classes,), "zeros")
        self.known = self.add_weight((classes,), "ones")
        """1 for each class that it had enough crops of, and 0 for the others."""
        self.mixture, self.confidence = (
            self.add_weight((len(usual),), keras.initializers.Constant(usual))
            for usual in (USUAL_PROBE_MIXTURE, USUAL_PROBE_CONFIDENCE)
        )
        self.built = True

    @classmethod
    def load(cls, folder: Path) -> "CropProbe":
        probe = cls(*read_arrays(folder / PROBE_FILE, "kernel")[0].shape)
        load_weights(probe.named_weights(), folder / PROBE_FILE)
        return probe

    def save(self, folder: Path) -> None:
        save_weights(self.named_weights(), folder / PROBE_FILE)

    def named_weights(self) -> dict[str, keras.Variable]:
        return {name: getattr(self, name) for name in ("kernel", "bias", "known", "mixture", "confidence")}

    def classify(self, boxes: Any, class_probs: Any, crops: Crops) -> Any:
        """The detector's `class_probs` [N, C] of given `boxes` [N, 4], after a look at those in doubt."""
        rows = in_doubt(class_probs)
        return tf.tensor_scatter_nd_update(class_probs, rows[:, None], self._look(boxes, class_probs, rows, crops))

    def revise(self, found: Found, crops: Crops) -> Found:
        """The same boxes in the same order, with new classes and confidences for those in doubt."""
        boxes, class_probs, confidences = found
        rows = in_doubt(class_probs, confidences)
        after = self._look(boxes, class_probs, rows, crops)
        evidence = confidence_evidence(tf.gather(confidences, rows), tf.gather(class_probs, rows), after)
        chances = tf.sigmoid(tf.reduce_sum(evidence * self.confidence[:-1], axis=1) + self.confidence[-1])
        return Found(
            boxes,
            tf.tensor_scatter_nd_update(class_probs, rows[:, None], after),
            tf.tensor_scatter_nd_update(confidences, rows[:, None], chances),
        )

    def log_probs(self, class_probs: Any, vectors: Any) -> Any:
        """[N, C, 2]: by the detector, and by the probe from the crops' `vectors` [N, D]."""
        return tf.stack([_log(class_probs), tf.nn.log_softmax(tf.matmul(vectors, self.kernel) + self.bias)], axis=2)

    def mixed(self, class_probs: Any, vectors: Any) -> Any:
        """[N, C], from both. A class that the probe doesn't know keeps the probability that the detector gave it."""
        logits = tf.reduce_sum(self.log_probs(class_probs, vectors) * self.mixture, axis=2)
        shares = tf.nn.softmax(tf.where(self.known > 0, logits, logits.dtype.min))
        return class_probs * (1 - self.known) + shares * tf.reduce_sum(class_probs * self.known, axis=1, keepdims=True)

    def _look(self, boxes: Any, class_probs: Any, rows: Any, crops: Crops) -> Any:
        def look(before: Any) -> list[Any]:
            return [tf.reshape(self.mixed(before, crops(tf.gather(boxes, rows))), [-1, self.bias.shape[0]])]

        # A loop of one turn or none. tf2onnx loses all shapes inside a `cond`, and needs nested loops named apart.
        before, shape = tf.gather(class_probs, rows), tf.TensorShape([None, self.bias.shape[0]])
        return tf.while_loop(lambda _: tf.size(rows) > 0, look, [before], [shape], maximum_iterations=1, name="look")[0]


def in_doubt(class_probs: Any, confidences: Any = None) -> Any:
    """The rows [K] of one photo's `class_probs` [N, C] that get a crop: those likeliest to be misnamed objects.

    Given boxes have no `confidences` [N], since each is taken to hold an object.
    """
    best = tf.reduce_max(class_probs, axis=1)
    objectness = tf.ones_like(best) if confidences is None else tf.minimum(confidences / best, 1.0)
    stakes = tf.where((best < _SURE) & (objectness >= _PLAUSIBLE), objectness * (1 - best), 0.0)
    return tf.math.top_k(stakes, tf.minimum(tf.math.count_nonzero(stakes, dtype=tf.int32), MOST_CROPS)).indices


def confidence_evidence(confidences: Any, before: Any, after: Any) -> Any:
    """[N, 3]: the detector's logit, the doubt about the class that had lowered it, and the doubt that is left."""
    logits = _log(confidences) - _log(1 - confidences)
    return tf.stack([logits, -_log(tf.reduce_max(before, axis=1)), _log(tf.reduce_max(after, axis=1))], axis=1)


def _log(chances: Any) -> Any:
    return tf.math.log(tf.maximum(chances, _TINY))
