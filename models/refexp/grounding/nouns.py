"""Which boxes a noun names, by SigLIP and the detectors. The open detector adds boxes where there are none."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.data.language.words import plain_words
from deixis.models.graph_functions import after_zeros
from deixis.models.refexp.grounding.geometry import Scene, scene_spec
from deixis.models.refexp.grounding.model import EncoderHeads, GroundingModel
from deixis.models.refexp.grounding.view import Perception
from deixis.models.refexp.listeners.appearance import appearance_of, appearance_spec
from deixis.models.refexp.listeners.whitening import Whitening
from deixis.preprocessing.cropping import overlaps, shared_areas

SEEN = 0.5
"""The open detector looks for a noun unless the detector is this sure of a box."""
LEAST_LOGIT, WITHIN_BEST = -6.0, 2.0
"""It adds the boxes whose log-odds reach the first, and come within the second of the best one's."""
MOST_AREA = 0.9
"""As a share of the photo. It gives the whole photo as a box for any noun that suits the setting."""
DUPLICATE_IOU, SAME_IOU = 0.4, 0.6
"""Two of its boxes show one object from the first overlap, and one of them repeats a given box from the second."""
HELD = 0.8
"""The share of an object that lies in a box which holds it."""
PROBE_POWER, MISSED = 0.8, 0.02
"""The probe's weight beside the detector's, and the chance that the detector leaves to a class that it didn't see."""
SHARPNESS = 2.0
"""From a name's similarity with a box, which has unit variance, to its logit among other names."""
NEVER = -30.0
"""The log-odds of what is ruled out."""


class NounEvidence(NamedTuple):
    """For K nouns, among the N boxes of a scene and those that were added to it, M in all."""

    scene: Scene
    appearance: dict[str, Any]
    terms: Any
    """[K, M, F]: the `KIND_TERMS`."""
    columns: Any
    """[K, M]: which of their five sets of weights applies."""
    is_for: Any
    """bool [K, M]: false of the boxes that were added for other nouns."""


class NounFinder:
    """It adds up to `per_noun` boxes for a noun."""

    def __init__(self, model: GroundingModel, heads: EncoderHeads, per_noun: int) -> None:
        self._weights, self._whitening, self._per_noun = heads.weights, heads.whitening, per_noun
        self._has_own_classes = model.is_trained
        self._is_detected = np.arange(len(model.classes)) < model.detector_classes
        labels = [" ".join(plain_words(name.label)) for name in model.classes]
        self._probed = np.float32(np.array(heads.weights.probed, str)[:, None] == np.array(labels))
        rows, boxes, flags = tf.TensorSpec([None, None]), tf.TensorSpec([None, 4]), tf.TensorSpec([None], tf.bool)
        self._propose = tf.function(
            self._proposed, [scene_spec(len(labels)), boxes, rows, rows, flags], autograph=False
        )
        self._appearance = tf.function(
            lambda *parts: appearance_of(self._whitening, *parts), [rows, boxes, tf.TensorSpec([2])], autograph=False
        )
        specs = [scene_spec(len(labels)), appearance_spec(self._whitening), rows, rows, tf.TensorSpec([None, None, 2])]
        self._terms = tf.function(self._kind_terms, specs, autograph=False)

    def find(
        self, view: Perception, scene: Scene, nouns: Any, classes: Any, vectors: Any, is_sought: Any
    ) -> NounEvidence:
        """For `nouns` [K] with their `classes` [K, C] and text `vectors`.

        The open detector seeks those that `is_sought` [K] marks, if that is given.
        """
        given, count = tf.size(scene.presence), tf.shape(classes)[0]
        may_seek = self._per_noun > 0 and is_sought is not None
        is_sought = is_sought if may_seek else tf.zeros([count], tf.bool)

        def seek() -> tuple[Any, Any, Any]:
            distinct, places = tf.unique(tf.boolean_mask(nouns, is_sought))
            offered, queries = view.proposals(), tf.gather(view.embed_nouns(distinct), places)
            vectors = tf.cast(offered["vectors"], tf.float32)
            return self._propose(scene, offered["boxes"], vectors, queries, is_sought)

        nothing = tf.zeros([0, 4]), tf.zeros([count, 0], tf.bool), tf.zeros([count, given, 2])
        added, is_for, proposed = tf.cond(tf.reduce_any(is_sought), seek, lambda: nothing) if may_seek else nothing
        wider = scene.joined(added, 1.0)
        appearance = self.appearance(view, wider)
        columns = (tf.where(tf.reduce_any(classes > 0, axis=1), 0, 2) + tf.cast(is_sought, tf.int32))[:, None]
        is_added = tf.range(tf.size(wider.presence)) >= given
        return NounEvidence(
            scene=wider,
            appearance=appearance,
            terms=self._terms(scene, appearance, classes, vectors, proposed),
            columns=tf.where(is_added & (columns == 3), 4, columns),
            is_for=tf.concat([tf.ones([count, given], tf.bool), is_for], axis=1),
        )

    def appearance(self, view: Perception, scene: Scene) -> dict[str, Any]:
        return self._appearance(view.features(scene.boxes), scene.boxes, scene.size)

    def log_odds(self, found: NounEvidence) -> Any:
        """[K, M]: that each noun names each box."""
        weights = tf.gather(tf.constant(self._weights.kinds, tf.float32), found.columns)
        return tf.where(found.is_for, tf.reduce_sum(found.terms * weights, axis=-1), NEVER)

    def name_logits(self, appearance: dict[str, Any]) -> Any:
        """[N, names], zero-shot."""
        names = self._whitening.centre_texts(tf.constant(self._weights.name_vectors, tf.float32))
        return SHARPNESS * tf.matmul(appearance["views"][:, 0], names, transpose_b=True)

    def _proposed(self, scene: Scene, boxes: Any, vectors: Any, queries: Any, is_sought: Any) -> tuple[Any, Any, Any]:
        """The added boxes [E, 4], which noun each is for [K, E], and the open detector's terms [K, N + E, 2]."""
        logits = tf.matmul(queries, vectors, transpose_b=True)
        if self._has_own_classes:
            logits = tf.where(are_groups(boxes, logits, scene), NEVER, logits)
        best = tf.reduce_max(logits, axis=1, keepdims=True)
        corners = tf.concat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)
        is_sound = tf.reduce_min(boxes[:, 2:], axis=1) >= 1
        is_sound &= tf.reduce_prod(boxes[:, 2:] / scene.size, axis=1) < MOST_AREA

        def kept(row: Any) -> Any:
            least = tf.maximum(tf.reduce_max(row) - WITHIN_BEST, LEAST_LOGIT)
            row = tf.where(is_sound, row, LEAST_LOGIT - 1)
            chosen = tf.image.non_max_suppression(corners, row, self._per_noun, DUPLICATE_IOU, least)
            return tf.reduce_any(tf.range(tf.size(row))[:, None] == chosen, axis=1)

        is_for = tf.map_fn(kept, logits, fn_output_signature=tf.TensorSpec([None], tf.bool))
        is_for &= ~tf.reduce_any((overlaps(boxes, scene.boxes) >= SAME_IOU) & (scene.presence > 0), axis=1)
        new = tf.where(tf.reduce_any(is_for, axis=0))[:, 0]
        added = tf.gather(boxes, new)
        own = _carried_over(boxes, logits, tf.concat([scene.boxes, added], axis=0))
        terms = tf.stack([tf.maximum(own, -10.0) + 4, tf.maximum(own - best, -6.0)], axis=-1)
        rows = tf.cumsum(tf.cast(is_sought, tf.int32)) * tf.cast(is_sought, tf.int32)
        return added, tf.gather(after_zeros(tf.gather(is_for, new, axis=1)), rows), tf.gather(after_zeros(terms), rows)

    def _kind_terms(self, scene: Scene, appearance: dict[str, Any], classes: Any, vectors: Any, proposed: Any) -> Any:
        """`scene` is without the added boxes."""
        looks, given = appearance["views"][:, 0], tf.size(scene.presence)
        padding, is_class = [[0, tf.shape(looks)[0] - given]], tf.reduce_any(classes > 0, axis=1, keepdims=True)
        by_class = self._class_chances(appearance, tf.pad(scene.class_probs, [*padding, [0, 0]]))
        named = [tf.where(is_class, logit(tf.matmul(classes, each, transpose_b=True), 1e-3), 0.0) for each in by_class]

        similarities = tf.matmul(self._whitening.centre_texts(vectors), looks, transpose_b=True)
        # What looks like the likeliest of the given boxes is probably one more of its kind.
        likeliest = tf.nn.softmax((2 * similarities + named[-1] + proposed[..., 0])[:, :given])
        terms = [
            1.0,
            *named,
            similarities,
            tf.minimum(similarities - tf.reduce_max(similarities[:, :given], axis=1, keepdims=True), 0.0),
            tf.nn.relu(tf.reduce_logsumexp(self.name_logits(appearance), axis=1)) / SHARPNESS - 4,
            *tf.unstack(proposed, axis=-1),
            tf.matmul(likeliest, appearance["affinity"][:given]),
            tf.cast(tf.range(tf.shape(looks)[0]) >= given, tf.float32),
            tf.math.log(appearance["boxes"][:, 2] * appearance["boxes"][:, 3] + 1e-4) / 2 + 2,
            tf.pad(tf.math.log(scene.presence + 1e-3), padding),
        ]
        return tf.stack([tf.broadcast_to(term, tf.shape(similarities)) for term in terms], axis=-1)

    def _class_chances(self, appearance: dict[str, Any], detected: Any) -> list[Any]:
        """[N, C] by the detector, by the probe and by both. Where only one knows a class, it speaks for the other."""
        logits = tf.matmul(probe_features(self._whitening, appearance), np.float32(self._weights.class_probe))
        probed = tf.matmul(tf.nn.softmax(logits), self._probed)
        detected, probed = (
            tf.where(self._is_detected, detected, probed),
            tf.where(self._probed.any(0), probed, detected),
        )
        # In a product, a box that the detector missed is left to the probe.
        both = tf.nn.softmax(PROBE_POWER * tf.math.log(probed + 1e-4) + tf.math.log(detected + MISSED))
        return [detected, probed, both]


def are_groups(proposals: Any, logits: Any, scene: Scene) -> Any:
    """bool [K, P]: the `proposals` that hold several of the scene's objects, which a noun suits about as well.

    The open detector boxes a heap of toys as one toy. A board is no group, since no piece on it passes for a board.
    """
    shared = shared_areas(proposals, scene.boxes)
    holds = (shared > HELD * scene.sides**2) & (overlaps(proposals, scene.boxes) < DUPLICATE_IOU)
    holds &= scene.presence >= SEEN

    def for_noun(rows: tuple[Any, Any]) -> Any:
        of_proposals, of_objects = rows
        return tf.math.count_nonzero(holds & (of_objects >= of_proposals[:, None] - WITHIN_BEST), axis=1) > 1

    return tf.map_fn(for_noun, (logits, _carried_over(proposals, logits, scene.boxes)), fn_output_signature=tf.bool)


def _carried_over(proposals: Any, logits: Any, boxes: Any) -> Any:
    """[K, N]: a box has the log-odds of the proposals that lie on it, less as they lie farther off."""
    fits = overlaps(boxes, proposals)
    penalties = tf.where(fits > 0, 10 * tf.nn.relu(0.7 - fits), 7.0)
    return tf.map_fn(lambda row: tf.reduce_max(row - penalties, axis=1), logits)


def probe_features(whitening: Whitening, appearance: dict[str, Any]) -> Any:
    """[N, D + 3]: what the linear probe for classes takes."""
    extents = tf.math.log(tf.maximum(appearance["boxes"][:, 2:], 1e-3)) + 2
    looks = appearance["views"][:, 0] * whitening.scale / np.float32(whitening.width**0.5)
    return tf.concat([looks, extents, tf.ones_like(extents[:, :1])], axis=1)


def logit(chances: Any, floor: float = 1e-7) -> Any:
    chances = tf.clip_by_value(chances, 0.0, 1.0)
    return tf.math.log((chances + floor) / (1 - chances + floor))
