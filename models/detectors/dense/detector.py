"""A trained detector: from a photo's features to its objects, and to the classes of given boxes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from deixis.core.files import read_stored, write_stored
from deixis.models.detectors.dense.choice import WEIGHTS_FILE
from deixis.models.detectors.dense.geometry import cells_of, overlap, picture_of, pool, to_boxes, to_corners
from deixis.models.detectors.dense.head import DenseHead, Maps
from deixis.models.detectors.dense.regions import RegionClassifier, region_vectors
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS
from deixis.models.detectors.dense.whitening import Whitener
from deixis.models.weights import load_weights, save_weights
from deixis.preprocessing.chunks import in_chunks

DESCRIPTION_FILE = "detector.json"
LEAST_CONFIDENCE = 0.005
_LEAST_SCORE, _PROMISING_SCORE = 0.03, 0.1
"""A point under the first is no candidate. Every one that reaches the second is, however crowded the photo."""
_SPARE_CANDIDATES, _SPARE_LARGE_CANDIDATES = 128, 32
"""Weak ones are seldom right, so a photo gets only so many, and one more for each that is promising."""
_BOXES_AT_ONCE = 512
"""Each takes up to 200 kB while it is looked at."""
_CANDIDATE_IOU = 0.7
_DUPLICATE_IOU = 0.45
_VOTING_IOU = 0.55
_LARGE = 12
"""Cells along a box's longer side. The head may see a larger object as several, so it also looks at half size."""
_BOXES, _PER_BOX = tf.TensorSpec([None, 4]), tf.TensorSpec([None])

# Where calibration starts, and stays if there is no `val`. They weigh the parts of `Evidence`; a bias comes last.
USUAL_MIXTURE = (0.5, 0.6)
USUAL_CONFIDENCE = (0.6, 0.15, 1.2, 1.2, -2.0)
"""The third is for the score of the point that proposed the box, and the fourth for its class's log probability."""
USUAL_HOLDING = (1.0, 0.3, -0.8)


class Found(NamedTuple):
    """M objects in one photo, best first."""

    boxes: Any
    """float32 [M, 4]: x, y, width and height in the photo's pixels, inside it."""
    class_probs: Any
    """float32 [M, classes], given that the box holds an object. Each row sums to 1."""
    confidences: Any
    """float32 [M]: the chance that the box fits an object at IoU 0.5, and that its likeliest class is right."""


class Named(NamedTuple):
    """What N given boxes hold."""

    class_probs: Any
    """float32 [N, classes], given that the box holds an object. Each row sums to 1."""
    chances: Any
    """float32 [N]: that the box fits an object of any of the classes."""


class Evidence(NamedTuple):
    """What the two stages make of N boxes, before calibration."""

    log_probs: Any
    """[N, classes, 2]: by the head, and by the region classifier."""
    logits: Any
    """[N, 2 or 3]: that the box fits an object, by the same two. A proposed box has a third: its point's."""


class DenseDetector(keras.Layer):
    """Its methods take `features` from a `DenseEncoder` of the same `settings`, and can be traced for any shape."""

    def __init__(self, classes: Sequence[str], channels: int, settings: DenseSettings) -> None:
        """`settings` must give `grid`."""
        super().__init__()
        self.classes, self.channels, self.settings = tuple(classes), channels, settings
        self.whitener = Whitener(channels)
        self.head = DenseHead(self.whitener.components, len(classes))
        self.regions = RegionClassifier(channels, len(classes))
        self.mixture, self.confidence, self.holding = (
            self.add_weight((len(usual),), keras.initializers.Constant(usual), trainable=False)
            for usual in (USUAL_MIXTURE, USUAL_CONFIDENCE, USUAL_HOLDING)
        )
        self.built = True

    @classmethod
    def load(cls, folder: Path) -> "DenseDetector":
        stored = read_stored(folder / DESCRIPTION_FILE)
        detector = cls(stored["classes"], stored["channels"], DenseSettings(**stored["settings"]))
        load_weights(detector.named_weights(), folder / WEIGHTS_FILE)
        return detector

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_weights(self.named_weights(), folder / WEIGHTS_FILE)
        description = {"classes": list(self.classes), "channels": self.channels, "settings": self.settings.model_dump()}
        write_stored(folder / DESCRIPTION_FILE, description)

    def named_weights(self) -> dict[str, keras.Variable]:
        linear = {
            f"{name}.{part}": getattr(getattr(self, name), part)
            for name in ("whitener", "regions")
            for part in ("kernel", "bias")
        }
        calibration = {"mixture": self.mixture, "confidence": self.confidence, "holding": self.holding}
        return self.head.named_weights() | linear | calibration

    def detect(self, features: Any, size: Any) -> Found:
        """The objects in a photo of `size` (height, width) in pixels, of which there may be none."""
        boxes, evidence = self.propose(features)
        log_probs = self.class_log_probs(evidence)
        confidences = _chance(self.confidence, tf.concat([evidence.logits, tf.reduce_max(log_probs, 1)[:, None]], 1))
        count = tf.reduce_sum(tf.cast(confidences >= LEAST_CONFIDENCE, tf.int32))
        confidences, kept = tf.math.top_k(confidences, count)
        return Found(tf.gather(boxes, kept) * _cell(features, size), tf.exp(tf.gather(log_probs, kept)), confidences)

    def classify(self, features: Any, size: Any, boxes: Any) -> Named:
        """What xywh `boxes` [N, 4] hold, in pixels of a photo of `size` (height, width). N may be 0."""
        evidence = self.examine(features, tf.cast(boxes, tf.float32) / _cell(features, size))
        return Named(tf.exp(self.class_log_probs(evidence)), _chance(self.holding, evidence.logits))

    def propose(self, features: Any) -> tuple[Any, Evidence]:
        """The head's xywh boxes [M, 4] in cells, one to an object, in the order of its own scores."""
        whitened = self.whitener(features)
        halved = _halved(whitened)
        maps = self.head(whitened[None])
        near, near_logits = self._candidates(maps, _SPARE_CANDIDATES)
        far, far_logits = self._candidates(self.head(halved[None]), _SPARE_LARGE_CANDIDATES)
        far *= _cell(halved, tf.shape(features)[:2])
        corners = _clipped(tf.concat([near, far], axis=0), tf.shape(features))
        logits, fits = tf.unstack(tf.concat([near_logits, far_logits], axis=0), 2, axis=1)

        extents = to_boxes(corners)[:, 2:]
        suits = (tf.range(tf.shape(corners)[0]) < tf.shape(near)[0]) | (tf.reduce_max(extents, axis=1) > _LARGE)
        scores = tf.where(suits & tf.reduce_all(extents > 0.01, axis=1), tf.sigmoid(logits) * tf.sigmoid(fits), 0.0)
        kept = tf.image.non_max_suppression(corners, scores, tf.size(scores), _DUPLICATE_IOU, _LEAST_SCORE**2)

        def voted(winners: Any) -> Any:
            """Box voting (Gidaris and Komodakis 2015): the suppressed boxes still have a say in where an object is."""
            votes = tf.where(overlap(winners[:, None], corners) > _VOTING_IOU, scores, 0.0)
            return to_boxes(tf.matmul(votes, corners) / tf.reduce_sum(votes, axis=1, keepdims=True))

        boxes = _few_at_a_time(voted, tf.gather(corners, kept), _BOXES)
        log_probs, by_region = self._named(features, maps, boxes)
        return boxes, Evidence(log_probs, tf.stack([tf.gather(fits, kept), by_region, tf.gather(logits, kept)], axis=1))

    def examine(self, features: Any, boxes: Any) -> Evidence:
        """For any xywh `boxes` [N, 4] in cells."""
        maps = self.head(self.whitener(features)[None])
        log_probs, by_region = self._named(features, maps, boxes)
        return Evidence(log_probs, tf.stack([self._refined(maps, to_corners(boxes))[1], by_region], axis=1))

    def class_log_probs(self, evidence: Evidence) -> Any:
        """[N, classes], from both stages."""
        return tf.nn.log_softmax(tf.reduce_sum(evidence.log_probs * self.mixture, axis=2))

    def _candidates(self, maps: Maps, spare: int) -> tuple[Any, Any]:
        """The best points' refined corners [K, 4], and the point's and the refiner's logit for each [K, 2]."""
        shape, logits = tf.shape(maps.class_log_probs)[1:], maps.logits[0]
        corners, scores = _clipped(maps.corners[0], shape), tf.sigmoid(logits)
        # Duplicates are among the promising points, so this is enough. It spares suppressing a haze of weak ones.
        most = spare + 2 * tf.math.count_nonzero(scores >= _PROMISING_SCORE, dtype=tf.int32)
        kept = tf.image.non_max_suppression(corners, scores, most, _CANDIDATE_IOU, _LEAST_SCORE)
        kept = kept[: spare + 2 * tf.math.count_nonzero(tf.gather(scores, kept) >= _PROMISING_SCORE, dtype=tf.int32)]
        corners = tf.gather(corners, kept)
        for _ in range(2):  # The second look judges the boxes that the first one moved.
            corners, fits = self._refined(maps, _clipped(corners, shape))
        return corners, tf.stack([tf.gather(logits, kept), fits], axis=1)

    def _refined(self, maps: Maps, corners: Any) -> tuple[Any, Any]:
        def refine(some: Any) -> tuple[Any, Any]:
            # A spare box, so that no convolution is given an empty batch.
            refined, logits = self.head.refine(maps, tf.pad(some, [[0, 1], [0, 0]])[None])
            return refined[0, :-1], logits[0, :-1]

        return _few_at_a_time(refine, corners, (_BOXES, _PER_BOX))

    def _named(self, features: Any, maps: Maps, boxes: Any) -> tuple[Any, Any]:
        def name(some: Any) -> tuple[Any, Any]:
            log_probs, logits = self.regions(region_vectors(features, some))
            return tf.stack([pool(maps.class_log_probs, to_corners(some)[None])[0], log_probs], axis=2), logits

        return _few_at_a_time(name, boxes, (tf.TensorSpec([None, len(self.classes), 2]), _PER_BOX))


def _few_at_a_time(function: Callable[[Any], Any], boxes: Any, specs: Any) -> Any:
    """`function` of `boxes` [N, 4], in memory that does not grow with N, which may be 0."""
    return in_chunks(lambda rows: function(boxes[rows]), tf.maximum(tf.shape(boxes)[0], 1), _BOXES_AT_ONCE, specs)


def _halved(whitened: Any) -> Any:
    cells, floats = (tf.shape(whitened)[:2] + 1) // 2, tf.cast(whitened, tf.float32)[None]
    components = tf.image.resize(floats[..., :-PIXEL_CHANNELS], cells, antialias=True)
    picture = tf.image.resize(picture_of(floats[..., -PIXEL_CHANNELS:]), cells * PIXELS, antialias=True)
    return tf.cast(tf.round(tf.concat([components, cells_of(picture)], axis=3)[0]), tf.int8)


def _clipped(corners: Any, shape: Any) -> Any:
    """To a map whose `shape` starts with its rows and columns."""
    return tf.minimum(tf.maximum(corners, 0.0), tf.cast(tf.gather(shape, [1, 0, 1, 0]), tf.float32))


def _cell(features: Any, size: Any) -> Any:
    """A cell's width, height, width and height in the units of `size` (height, width)."""
    return tf.gather(tf.cast(size, tf.float32) / tf.cast(tf.shape(features)[:2], tf.float32), [1, 0, 1, 0])


def _chance(weights: keras.Variable, evidence: Any) -> Any:
    return tf.sigmoid(tf.reduce_sum(evidence * weights[:-1], axis=1) + weights[-1])
