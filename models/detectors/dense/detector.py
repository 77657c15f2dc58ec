"""A trained detector: from a photo's features to its objects, and to the classes of given boxes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from deixis.core.files import read_stored, write_stored
from deixis.models.detectors.dense.choice import WEIGHTS_FILE
from deixis.models.detectors.dense.geometry import cells_of, picture_of, pool, to_boxes, to_corners
from deixis.models.detectors.dense.head import DenseHead, Maps
from deixis.models.detectors.dense.migration import load_old_weights, upgraded_description
from deixis.models.detectors.dense.refiner import USUAL_BINS, Bins
from deixis.models.detectors.dense.regions import RegionClassifier, region_vectors
from deixis.models.detectors.dense.settings import DESCRIPTION_FILE, DenseSettings
from deixis.models.detectors.dense.suppression import one_for_each_object, set_apart
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS
from deixis.models.detectors.dense.whitening import Whitener
from deixis.models.weights import load_weights, save_weights
from deixis.preprocessing.chunks import in_chunks

LEAST_CONFIDENCE = 0.005
_LEAST_SCORE, _PROMISING_SCORE = 0.03, 0.1
"""A point under the first is no candidate. Every one that reaches the second is, however crowded the photo."""
_BOXES_AT_ONCE = 256
"""Each takes up to 400 kB while it is looked at."""
_CANDIDATE_IOU = 0.7
_LARGE = 12
"""Cells along a box's longer side. The head may see a larger object as several, so it also looks at half size."""
_MOST_GROWTH = 1.5
"""Of a box's side in the refiner, nearly always."""
_IMPOSSIBLE = -100.0
"""A log probability."""

# Where calibration starts, and stays if there is no `val`. They weigh the parts of `StageScores`; a bias comes last.
DEFAULT_CLASS_WEIGHTS = (0.5, 0.6)
DEFAULT_CONFIDENCE_WEIGHTS = (0.6, 0.15, 1.2, 1.2, -2.0)
"""The third is for the score of the point that proposed the box, and the fourth for its class's log probability."""
DEFAULT_OBJECTNESS_WEIGHTS = (1.0, 0.3, -0.8)


class Found(NamedTuple):
    """M objects in one photo, best first."""

    boxes: Any
    """float32 [M, 4]: x, y, width and height in the photo's pixels, inside it."""
    class_probs: Any
    """float32 [M, classes], given that the box holds an object. Each row sums to 1."""
    confidences: Any
    """float32 [M]: the chance that the box fits an object at IoU 0.5, and that its likeliest class is right."""


class Classified(NamedTuple):
    """What N given boxes hold."""

    class_probs: Any
    """float32 [N, classes], given that the box holds an object. Each row sums to 1."""
    chances: Any
    """float32 [N]: that the box fits an object of any of the classes."""


class StageScores(NamedTuple):
    """What the two stages make of N boxes, before calibration."""

    log_probs: Any
    """[N, classes, 2]: by the head, and by the region classifier."""
    logits: Any
    """[N, 2 or 3]: that the box fits an object, by the same two. A proposed box has a third: its point's."""


class _Candidates(NamedTuple):
    corners: Any
    tiers: Any
    logits: Any
    """Of the points that proposed them."""
    fits: Any
    """The refiner's logits."""


class DenseDetector(keras.Layer):
    """Its methods take `features` from a `DenseEncoder` of the same `settings`, and can be traced for any shape."""

    def __init__(
        self,
        classes: Sequence[str],
        tiers: Sequence[int],
        channels: int,
        settings: DenseSettings,
        bins: Bins = USUAL_BINS,
    ) -> None:
        """`settings` must give `grid`."""
        super().__init__()
        self.classes, self.channels, self.settings = tuple(classes), channels, settings
        self.whitener = Whitener(channels)
        self.head = DenseHead(self.whitener.components, tiers, bins)
        self.regions = RegionClassifier(channels, len(classes))
        self.mixture, self.confidence, self.holding = (
            self.add_weight((len(usual),), keras.initializers.Constant(usual), trainable=False)
            for usual in (DEFAULT_CLASS_WEIGHTS, DEFAULT_CONFIDENCE_WEIGHTS, DEFAULT_OBJECTNESS_WEIGHTS)
        )
        self.built = True

    @classmethod
    def load(cls, folder: Path, file: str = WEIGHTS_FILE) -> "DenseDetector":
        stored, path = read_stored(folder / DESCRIPTION_FILE), folder / file
        if is_old := "tiers" not in stored:
            stored = upgraded_description(stored)
        settings = DenseSettings(**stored["settings"])
        detector = cls(stored["classes"], stored["tiers"], stored["channels"], settings, Bins(*stored["bins"]))
        (load_old_weights if is_old else load_weights)(detector.named_weights(), path)
        return detector

    def save(self, folder: Path, file: str = WEIGHTS_FILE) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_weights(self.named_weights(), folder / file)
        description = {"classes": list(self.classes), "channels": self.channels, "settings": self.settings.model_dump()}
        write_stored(
            folder / DESCRIPTION_FILE, description | {"tiers": self.head.tiers, "bins": self.head.refiner.bins}
        )

    def named_weights(self) -> dict[str, keras.Variable]:
        regions = {"regions.kernel": self.regions.kernel, "regions.bias": self.regions.bias}
        calibration = {"mixture": self.mixture, "confidence": self.confidence, "holding": self.holding}
        return self.head.named_weights() | self.whitener.named_weights() | regions | calibration

    def detect(self, features: Any, size: Any) -> Found:
        """The objects in a photo of `size` (height, width) in pixels, of which there may be none."""
        found = self.ranked(*self.propose(features))
        return found._replace(boxes=found.boxes * _cell(features, size))

    def ranked(self, boxes: Any, evidence: StageScores) -> Found:
        """What `propose` gave, with calibrated chances."""
        log_probs = self.class_log_probs(evidence)
        confidences = _chance(self.confidence, tf.concat([evidence.logits, tf.reduce_max(log_probs, 1)[:, None]], 1))
        count = tf.reduce_sum(tf.cast(confidences >= LEAST_CONFIDENCE, tf.int32))
        confidences, kept = tf.math.top_k(confidences, count)
        return Found(tf.gather(boxes, kept), tf.exp(tf.gather(log_probs, kept)), confidences)

    def classify(self, features: Any, size: Any, boxes: Any) -> Classified:
        """What xywh `boxes` [N, 4] hold, in pixels of a photo of `size` (height, width). N may be 0."""
        evidence = self.examine(features, tf.cast(boxes, tf.float32) / _cell(features, size))
        return Classified(tf.exp(self.class_log_probs(evidence)), _chance(self.holding, evidence.logits))

    def propose(self, features: Any) -> tuple[Any, StageScores]:
        """The head's xywh boxes [M, 4] in cells, one to an object, in the order of its own scores."""
        whitened, shape = self.whitener(features), tf.shape(features)
        halved = _halved(whitened)
        maps = self.head(whitened[None])
        # Weak boxes are seldom right, so a photo gets only so many, and one more for each that is promising.
        near = self._candidates(maps, spare := self.settings.weak_boxes)
        far = self._candidates(self.head(halved[None]), spare // 4, _LARGE / 2 / _MOST_GROWTH)
        far = far._replace(corners=far.corners * _cell(halved, shape[:2]))
        corners, tiers, logits, fits = (tf.concat(parts, axis=0) for parts in zip(near, far, strict=True))
        corners = _clipped(corners, shape)

        extents = to_boxes(corners)[:, 2:]
        suits = (tf.range(tf.size(tiers)) < tf.size(near.tiers)) | (tf.reduce_max(extents, axis=1) > _LARGE)
        scores = tf.where(suits & tf.reduce_all(extents > 0.01, axis=1), tf.sigmoid(logits) * tf.sigmoid(fits), 0.0)
        by_head = self._by_head(maps, corners, tf.one_hot(tiers, self.head.tier_count, 0.0, _IMPOSSIBLE))
        class_ids = tf.argmax(by_head, axis=1, output_type=tf.int32)
        kept, corners = one_for_each_object(corners, scores, class_ids, tiers, _LEAST_SCORE**2)

        boxes = to_boxes(corners)
        by_head, logits, fits = (tf.gather(each, kept) for each in (by_head, logits, fits))
        by_region, holds = self._by_region(features, boxes)
        return boxes, StageScores(tf.stack([by_head, by_region], axis=2), tf.stack([fits, holds, logits], axis=1))

    def examine(self, features: Any, boxes: Any) -> StageScores:
        """For any xywh `boxes` [N, 4] in cells."""
        maps, corners = self.head(self.whitener(features)[None]), to_corners(boxes)
        fits = self._refined(maps, corners)[1]
        by_head = self._by_head(maps, corners, tf.nn.log_softmax(fits))
        by_region, holds = self._by_region(features, boxes)
        return StageScores(
            tf.stack([by_head, by_region], axis=2), tf.stack([tf.reduce_max(fits, axis=1), holds], axis=1)
        )

    def class_log_probs(self, evidence: StageScores) -> Any:
        """[N, classes], from both stages."""
        return tf.nn.log_softmax(tf.reduce_sum(evidence.log_probs * self.mixture, axis=2))

    def _candidates(self, maps: Maps, spare: int, shortest: float = 0.0) -> _Candidates:
        """The best points' boxes, refined, but for those whose longer side is under `shortest`."""
        shape, logits = tf.shape(maps.class_log_probs)[1:], tf.reshape(maps.logits, [-1])
        corners, scores = _clipped(tf.reshape(maps.corners, [-1, 4]), shape), tf.sigmoid(logits)
        tiers = tf.range(tf.size(logits)) // tf.shape(maps.logits)[2]
        # Duplicates are among the promising points, so this is enough. It spares suppressing a haze of weak ones.
        most = spare + 2 * tf.math.count_nonzero(scores >= _PROMISING_SCORE, dtype=tf.int32)
        kept = tf.image.non_max_suppression(set_apart(corners, tiers), scores, most, _CANDIDATE_IOU, _LEAST_SCORE)
        kept = kept[: spare + 2 * tf.math.count_nonzero(tf.gather(scores, kept) >= _PROMISING_SCORE, dtype=tf.int32)]
        kept = kept[tf.reduce_max(to_boxes(tf.gather(corners, kept))[:, 2:], axis=1) >= shortest]
        corners, tiers = tf.gather(corners, kept), tf.gather(tiers, kept)

        def look(corners: Any, _: Any) -> list[Any]:
            return [tf.gather(each, tiers, batch_dims=1) for each in self._refined(maps, _clipped(corners, shape))]

        # The second look judges the boxes that the first one moved. A loop keeps the exported graph small.
        logits = tf.gather(logits, kept)
        corners, fits = tf.while_loop(lambda *_: True, look, [corners, logits], maximum_iterations=2)
        return _Candidates(corners, tiers, logits, fits)

    def _refined(self, maps: Maps, corners: Any) -> tuple[Any, Any]:
        """Corners [N, T, 4] and fits [N, T]."""

        def refine(some: Any) -> tuple[Any, Any]:
            # A spare box, so that no convolution is given an empty batch.
            refined, logits = self.head.refine(maps, tf.pad(some, [[0, 1], [0, 0]])[None])
            return refined[0, :-1], logits[0, :-1]

        tiers = self.head.tier_count
        return _few_at_a_time(refine, corners, (tf.TensorSpec([None, tiers, 4]), tf.TensorSpec([None, tiers])))

    def _by_head(self, maps: Maps, corners: Any, tier_log_probs: Any) -> Any:
        """Log probabilities [N, classes], from those of each box's being of each tier [N, T]."""
        spec = tf.TensorSpec([None, len(self.classes)])
        in_tier = _few_at_a_time(lambda some: pool(maps.class_log_probs, some[None])[0], corners, spec)
        return in_tier + tf.gather(tier_log_probs, self.head.tiers, axis=1)

    def _by_region(self, features: Any, boxes: Any) -> tuple[Any, Any]:
        specs = tf.TensorSpec([None, len(self.classes)]), tf.TensorSpec([None])
        return _few_at_a_time(lambda some: self.regions(region_vectors(features, some)), boxes, specs)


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
