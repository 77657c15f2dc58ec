"""Finding the box that a phrase means: the listeners and the speaker, then a closer look at the likeliest boxes.

Scoring runs this eagerly with cached SigLIP vectors, and the exported graph traces it with the towers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.formats.tokens import tokenize
from deixis.models.lexicon import Lexicon
from deixis.models.pragmatic.hearing import pooled, speaker_log_probs, traced_listener
from deixis.models.pragmatic.scenes import MAX_WORDS, scene_of, scene_spec
from deixis.models.pragmatic.settings import CropSettings
from deixis.models.pragmatic.storage import Heads
from deixis.models.pragmatic.taught import TaughtNouns
from deixis.models.token_ids import PAD, UNKNOWN

Read = Callable[[Any], Any]
"""From texts, string [K], to SigLIP's vectors [K, D]."""
Crop = Callable[[Any], Any]
"""From box indices [K] to SigLIP's vectors [K, D] of their crops."""

TEXTS = tf.TensorSpec([None], tf.string)
_LEAST = 1e-12


class Evidence(NamedTuple):
    """What `Mixing` weighs, for T phrases and N boxes."""

    boxes: Any
    """[T, N, 4]."""
    match: Any
    """[T, 3]."""
    members: Any
    """Each listener's log-probabilities, [T, E, N]."""
    words: tuple[Any, Any]
    """What the listeners read: tokens [T, L] and their vectors [T, L, D]."""
    queries: Any
    """[T, 2, D]: the whole phrase, and the words that speak of the box itself, to compare crops with."""


class Locator:
    """Every method needs at least one box, and one phrase with a word in it."""

    def __init__(self, heads: Heads, read: Read, crops: CropSettings | None) -> None:
        self.heads = heads
        self.lexicon = Lexicon(heads.lens.words)
        self.taught = TaughtNouns(heads.taught, heads.lens, self.lexicon)
        self.hear = traced_listener(heads.listener, heads.lens)
        self._read = read
        self._crops = crops
        lens, number = heads.lens, tf.TensorSpec([None])
        shapes = ([None, None], [None, 4], [2])
        self.see = tf.function(
            lambda *parts: scene_of(lens, *parts), [tf.TensorSpec(shape) for shape in shapes], autograph=False
        )
        self._unread = tf.function(self._to_read, [TEXTS], autograph=False)
        specs = [scene_spec(lens), TEXTS, number, tf.TensorSpec([None, lens.width])]
        self._weigh = tf.function(self._evidence, specs, autograph=False)
        self._taught = tf.function(self.taught.heard_in, [scene_spec(lens), TEXTS], autograph=False)

    def rank(self, scene: dict[str, Any], texts: Any, confidences: Any, crop: Crop | None) -> tuple[Any, Any]:
        """Scores [T, N] that sum to 1, and `match` [T], which means nothing if `Mixing.match` is None."""
        mixing, evidence = self.heads.mixing, self.evidence(scene, texts, confidences)
        taught_log_probs, taught_match = self._taught(scene, texts)
        scores = tf.nn.softmax(_weighed(evidence.boxes, mixing.boxes) + taught_log_probs)
        if self._crops and crop:
            is_cropped, terms = self.closer_look(evidence, scores, crop)
            shares = tf.nn.softmax(tf.where(is_cropped, _weighed(terms, mixing.crops), -1e9))
            at_stake = tf.reduce_sum(tf.where(is_cropped, scores, 0.0), axis=1, keepdims=True)
            scores = tf.where(is_cropped, shares * at_stake, scores)
        return scores, tf.maximum(tf.sigmoid(_weighed(evidence.match, mixing.match or (0, 0, 0))), taught_match)

    def evidence(self, scene: dict[str, Any], texts: Any, confidences: Any) -> Evidence:
        return self._weigh(scene, texts, confidences, self._read(self._unread(texts)))

    def closer_look(self, evidence: Evidence, scores: Any, crop: Crop) -> tuple[Any, Any]:
        """Which boxes are in the running for each phrase [T, N], and the terms [T, N, 3] that decide among them."""
        assert self._crops is not None
        boxes = tf.shape(scores)[1]
        leading = tf.math.top_k(scores, tf.minimum(self._crops.max_boxes, boxes)).values
        is_cropped = scores >= tf.maximum(leading[:, -1:], self._crops.min_score)
        is_cropped &= tf.math.count_nonzero(is_cropped, axis=1, keepdims=True) > 1
        wanted = tf.where(tf.reduce_any(is_cropped, axis=0))
        vectors = tf.scatter_nd(wanted, crop(wanted[:, 0]), [boxes, self.heads.lens.width])
        similarities = tf.matmul(vectors, evidence.queries, transpose_b=True)
        return is_cropped, tf.concat([tf.math.log(scores + _LEAST)[..., None], similarities], axis=-1)

    def _parse(self, texts: Any) -> tuple[Any, Any, Any]:
        """Tokens [T, L]; the distinct texts that SigLIP must read; and which is each phrase and each unknown word."""
        ragged = tokenize(texts)
        words = ragged.to_tensor()[:, :MAX_WORDS]
        tokens = tf.where(words == "", PAD, self.lexicon.table.lookup(words))
        phrases = tf.strings.reduce_join(ragged, axis=-1, separator=" ")[:, None]
        wanted = tf.concat([phrases, tf.where(tokens == UNKNOWN, words, phrases)], axis=1)
        distinct, places = tf.unique(tf.reshape(wanted, [-1]))
        return tokens, distinct, tf.reshape(places, tf.shape(wanted))

    def _to_read(self, texts: Any) -> Any:
        return self._parse(texts)[1]

    def _evidence(self, scene: dict[str, Any], texts: Any, confidences: Any, read: Any) -> Evidence:
        lens = self.heads.lens
        tokens, _, places = self._parse(texts)
        vectors = tf.where((tokens == UNKNOWN)[..., None], tf.gather(read, places[:, 1:]), lens.token_vectors(tokens))
        hearing = self.hear(scene, tokens, vectors)
        phrases = lens.meanings(tf.gather(read, places[:, 0]))
        similarities = tf.matmul(phrases, scene["views"][:, 0], transpose_b=True)
        priors = tf.broadcast_to(tf.math.log(confidences + _LEAST), tf.shape(similarities))
        terms = [pooled(hearing.log_probs), speaker_log_probs(self.heads.speaker, scene, tokens), similarities, priors]
        presence = tf.reduce_mean(hearing.presence, axis=1)
        focus = tf.reduce_sum(tf.reduce_mean(hearing.focus, axis=1)[..., None] * lens.meanings(vectors), axis=1)
        return Evidence(
            boxes=tf.stack(terms, axis=-1),
            match=tf.stack([tf.ones_like(presence), presence, tf.reduce_max(similarities, axis=1)], axis=-1),
            members=hearing.log_probs,
            words=(tokens, vectors),
            queries=tf.stack([phrases, focus], axis=1),
        )


def _weighed(terms: Any, weights: Any) -> Any:
    return tf.reduce_sum(terms * tf.constant(weights, tf.float32), axis=-1)
