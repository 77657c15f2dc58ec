"""Which boxes a noun names, with more boxes from an open-vocabulary detector where the others have none."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from deixis.models.refexp.compositional.probes import SHARPNESS, class_features
from deixis.models.refexp.compositional.weights import Composition
from deixis.models.refexp.pragmatic.locator import Locator, scene_spec
from deixis.preprocessing.cropping import overlaps

SEEN = 0.5
"""The open detector looks for a noun unless the detector is this sure of a box."""
LEAST_LOGIT, WITHIN_BEST = -6.0, 2.0
"""It adds the boxes whose log-odds reach the first, and come within the second of the best one's."""
DUPLICATE_IOU, SAME_IOU = 0.4, 0.6
PRESUPPOSED = 2.0
"""A phrase is taken to name something: its likeliest box gets at least these log-odds."""
PROBE_POWER, MISSED = 0.8, 0.02
"""The probe's weight beside the detector's, and the chance that the detector leaves to a class that it didn't see."""
_FLOOR = 0.001


class View(Protocol):
    """What can be asked of one photo. Boxes are xywh [N, 4] in pixels."""

    size: Any
    boxes: Any
    confidences: Any

    @property
    def class_probs(self) -> Any:
        """[N, C], over the detector's classes."""

    def features(self, boxes: Any) -> Any:
        """[M, F], of boxes that begin with its own."""

    def crops(self, boxes: Any) -> Any:
        """Unit vectors [N, D]."""

    def proposals(self) -> dict[str, Any]:
        """`OwlVit.encode`."""


class Found(NamedTuple):
    """K nouns among a view's N boxes and those that were added, M in all."""

    boxes: Any
    confidences: Any
    is_added: Any
    scene: dict[str, Any]
    terms: Any
    """[K, M, F]: the `KIND_TERMS`."""
    regimes: Any
    """[K]: which of their weights apply."""
    is_for: Any
    """bool [K, M]: false of the boxes that were added for other nouns."""


class _Proposed(NamedTuple):
    boxes: Any
    """[E, 4]"""
    is_for: Any
    """bool [K, E]"""
    terms: Any
    """[K, N + E, 2]"""


class Finder:
    """`embed_nouns` is `OwlVit.embed`, or None to add no boxes."""

    def __init__(
        self, weights: Composition, locator: Locator, embed_nouns: Callable[[Any], Any] | None, per_noun: int
    ) -> None:
        self._weights, self._locator, self._embed_nouns = weights, locator, embed_nouns
        self._whitening, self.per_noun = locator.heads.whitening, per_noun if embed_nouns else 0
        self.name_vectors = tf.constant(weights.name_vectors)
        rows, boxes, flags = tf.TensorSpec([None, None]), tf.TensorSpec([None, 4]), tf.TensorSpec([None], tf.bool)
        self._propose = tf.function(self._proposed, [boxes, boxes, rows, rows, flags], autograph=False)
        specs = [scene_spec(self._whitening), tf.TensorSpec([None]), rows, rows, rows, tf.TensorSpec([None, None, 2])]
        self.terms = tf.function(self._terms, specs, autograph=False)

    def is_unseen(self, view: View, classes: Any) -> Any:
        """bool [K], for nouns' `classes` [K, C]."""
        count = self._weights.detector_classes
        return (
            tf.reduce_max(tf.matmul(classes[:, :count], view.class_probs[:, :count], transpose_b=True), axis=1) < SEEN
        )

    def find(self, view: View, nouns: Any, classes: Any, vectors: Any, is_sought: Any) -> Found:
        """For `nouns` [K] with their `classes` [K, C] and text `vectors`. The open detector seeks some of them."""
        given, count = tf.shape(view.boxes)[0], tf.size(nouns)
        nothing = _Proposed(tf.zeros([0, 4]), tf.zeros([count, 0], tf.bool), tf.zeros([count, given, 2]))

        def seek() -> _Proposed:
            assert self._embed_nouns is not None
            offered, queries = view.proposals(), self._embed_nouns(tf.boolean_mask(nouns, is_sought))
            return self._propose(
                view.boxes, offered["boxes"], tf.cast(offered["vectors"], tf.float32), queries, is_sought
            )

        is_sought &= self._embed_nouns is not None
        added = tf.cond(tf.reduce_any(is_sought), seek, lambda: nothing) if self._embed_nouns else nothing
        boxes = tf.concat([view.boxes, added.boxes], axis=0)
        scene = self._locator.encode(view.features(boxes), boxes, view.size)
        return Found(
            boxes=boxes,
            confidences=tf.concat([view.confidences, tf.ones_like(added.boxes[:, 0])], axis=0),
            is_added=tf.range(tf.shape(boxes)[0]) >= given,
            scene=scene,
            terms=self.terms(scene, view.confidences, view.class_probs, classes, vectors, added.terms),
            regimes=self.regimes(classes) + tf.cast(is_sought, tf.int32),
            is_for=tf.concat([tf.ones([count, given], tf.bool), added.is_for], axis=1),
        )

    @staticmethod
    def regimes(classes: Any) -> Any:
        """[K], without the open detector."""
        return tf.where(tf.reduce_any(classes > 0, axis=1), 0, 2)

    def logits(self, terms: Any, regimes: Any) -> Any:
        """[K, M]: the log-odds that each noun names each box."""
        weights = tf.gather(tf.constant(self._weights.kinds, tf.float32), regimes)
        return tf.matmul(terms, weights[..., None])[..., 0]

    def _proposed(self, given: Any, boxes: Any, vectors: Any, queries: Any, is_sought: Any) -> _Proposed:
        logits = tf.matmul(queries, vectors, transpose_b=True)
        best = tf.reduce_max(logits, axis=1, keepdims=True)
        corners = tf.concat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)
        is_sound = tf.reduce_min(boxes[:, 2:], axis=1) >= 1

        def kept(row: Any) -> Any:
            least = tf.maximum(tf.reduce_max(row) - WITHIN_BEST, LEAST_LOGIT)
            row = tf.where(is_sound, row, LEAST_LOGIT - 1)
            chosen = tf.image.non_max_suppression(corners, row, self.per_noun, DUPLICATE_IOU, least)
            return tf.reduce_any(tf.range(tf.size(row))[:, None] == chosen, axis=1)

        is_for = tf.map_fn(kept, logits, fn_output_signature=tf.TensorSpec([None], tf.bool))
        is_for &= tf.reduce_max(overlaps(boxes, given), axis=1) < SAME_IOU
        new = tf.where(tf.reduce_any(is_for, axis=0))[:, 0]
        added = tf.gather(boxes, new)
        # A box has the log-odds of the proposals that lie on it, less as they lie farther off.
        fits = overlaps(tf.concat([given, added], axis=0), boxes)
        penalties = tf.where(fits > 0, 10 * tf.nn.relu(0.7 - fits), 7.0)
        own = tf.map_fn(lambda row: tf.reduce_max(row - penalties, axis=1), logits)
        terms = tf.stack([tf.maximum(own, -10.0) + 4, tf.maximum(own - best, -6.0)], axis=-1)
        rows = tf.cumsum(tf.cast(is_sought, tf.int32)) * tf.cast(is_sought, tf.int32)
        is_for = tf.gather(tf.pad(tf.gather(is_for, new, axis=1), [[1, 0], [0, 0]]), rows)
        return _Proposed(added, is_for, tf.gather(tf.pad(terms, [[1, 0], [0, 0], [0, 0]]), rows))

    def _terms(
        self, scene: dict[str, Any], confidences: Any, class_probs: Any, classes: Any, vectors: Any, proposed: Any
    ) -> Any:
        weights, whitening, looks = self._weights, self._whitening, scene["views"][:, 0]
        given = tf.size(confidences)
        padding = [[0, tf.shape(looks)[0] - given]]
        is_class = tf.reduce_any(classes > 0, axis=1, keepdims=True)
        by_class = self._class_chances(scene, tf.pad(class_probs[:, : weights.detector_classes], [*padding, [0, 0]]))
        named = [tf.where(is_class, _log_odds(tf.matmul(classes, each, transpose_b=True)), 0.0) for each in by_class]

        similarities = tf.matmul(whitening.centre_texts(vectors), looks, transpose_b=True)
        others = tf.reduce_logsumexp(self.name_logits(scene), axis=1) / SHARPNESS
        # What looks like the likeliest of the given boxes is probably one more of its kind.
        likeliest = tf.nn.softmax((2 * similarities + named[-1] + proposed[..., 0])[:, :given])
        likeness = tf.matmul(likeliest, scene["affinity"][:given])
        terms = [
            1.0,
            *named,
            similarities,
            tf.minimum(similarities - tf.reduce_max(similarities[:, :given], axis=1, keepdims=True), 0.0),
            others - 4,
            *tf.unstack(proposed, axis=-1),
            likeness,
            tf.cast(tf.range(tf.shape(looks)[0]) >= given, tf.float32),
            tf.math.log(scene["boxes"][:, 2] * scene["boxes"][:, 3] + 1e-4) / 2 + 2,
            tf.pad(tf.math.log(confidences + 1e-3), padding),
        ]
        return tf.stack([tf.broadcast_to(term, tf.shape(similarities)) for term in terms], axis=-1)

    def _class_chances(self, scene: dict[str, Any], detected: Any) -> list[Any]:
        """[N, C] by the detector, by the probe and by both. Where only one knows a class, it speaks for the other."""
        weights, count = self._weights, len(self._weights.classes)
        columns = tf.one_hot(tf.constant(weights.probed, tf.int32), count)
        probed = tf.nn.softmax(tf.matmul(class_features(self._whitening, scene), weights.class_probe)) @ columns
        detected = tf.pad(detected, [[0, 0], [0, count - weights.detector_classes]])
        detected, probed = (
            tf.where(tf.range(count) < weights.detector_classes, detected, probed),
            tf.where(tf.reduce_any(columns > 0, axis=0), probed, detected),
        )
        # In a product, a box that the detector missed is left to the probe.
        both = tf.nn.softmax(PROBE_POWER * tf.math.log(probed + 1e-4) + tf.math.log(detected + MISSED))
        return [detected, probed, both]

    def name_logits(self, scene: dict[str, Any]) -> Any:
        """[N, names], zero-shot."""
        names = self._whitening.centre_texts(self.name_vectors)
        return SHARPNESS * tf.matmul(scene["views"][:, 0], names, transpose_b=True)


def presupposed(logits: Any) -> Any:
    """The chances [..., N] that each box is what a noun names, given that one is."""
    return tf.sigmoid(logits + tf.nn.relu(PRESUPPOSED - tf.reduce_max(logits, axis=-1, keepdims=True)))


def _log_odds(chances: Any) -> Any:
    chances = tf.clip_by_value(chances, 0.0, 1.0)
    return tf.math.log((chances + _FLOOR) / (1 - chances + _FLOOR))
