"""From evidence to answers: scores, sets, and the verdicts "which one?" and "not here".

Scoring runs this eagerly with cached vectors, and the exported graph traces it with the towers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.models.refexp.compositional.evidence import Evidence, Witness
from deixis.models.refexp.compositional.finder import SEEN, Finder, View
from deixis.models.refexp.compositional.masses import once_each
from deixis.models.refexp.compositional.nouns import NounTable
from deixis.models.refexp.compositional.reading import PhraseReader, Reading
from deixis.models.refexp.compositional.weights import Composition
from deixis.models.refexp.language.program import NONE, SUBJECT
from deixis.models.refexp.pragmatic.locator import EmbedTexts, Locator
from deixis.models.refexp.rivals import with_rivals, with_sets

FITS, SAME_KIND = 0.5, 0.4
"""The least chances that the program means a rival, and that it is of the subject's kind."""
LEAST_SHARE = 0.15
"""Of the best score, for a rival by a phrase with a colour: colours are matters of degree."""
TIE = 0.2
"""In log score."""


class Added(NamedTuple):
    """E boxes that the open detector found for the phrases' subjects."""

    boxes: Any
    labels: Any
    confidences: Any


class Grounder:
    def __init__(
        self,
        weights: Composition,
        locator: Locator,
        embed_texts: EmbedTexts,
        embed_nouns: Callable[[Any], Any] | None,
        per_noun: int,
        margin: float,
    ) -> None:
        self.weights, self.locator, self._margin = weights, locator, margin
        self.nouns = NounTable(weights.classes)
        self.reader = PhraseReader(self.nouns, locator.lexicon)
        self.finder = Finder(weights, locator, embed_nouns, per_noun)
        self.witness = Witness(weights, locator, self.reader, self.finder, embed_texts)

    def rank(self, view: View, texts: Any, may_add: Any, with_crops: bool = True) -> tuple[dict[str, Any], Added]:
        """The outputs of `locate`, over the view's boxes and then the added ones. Each text must have a word."""
        readings = self.reader.read(texts)
        found, evidence = self.witness.evidence(_NeverEmpty(view), readings, may_add)
        evidence = evidence._replace(is_offered=evidence.is_offered & (found.is_added | (tf.size(view.boxes) > 0)))
        scores = scores_of(evidence, self.weights.boxes)
        is_understood = self.said(readings, _is_taught(evidence))["is_understood"]
        is_answered = tf.reduce_any(evidence.is_offered, axis=1) & is_understood
        match = tf.where(is_answered, self._match(readings, evidence, scores), 0.0)
        is_plural, is_literal = readings.program.is_plural, _is_literal(readings)
        has_colour = tf.reduce_any(readings.colours[:, 0, SUBJECT] > 0, axis=1)
        if with_crops:
            # A closer look tells nothing more of a set, or of a class's place.
            is_settled = (is_plural | (is_literal & readings.nouns.is_exact[:, SUBJECT] & ~has_colour))[:, None]
            reranked = self.locator.reranked(
                evidence.queries,
                tf.where(is_settled, 0.0, scores),
                lambda rows: view.crops(tf.gather(found.boxes, rows)),
            )
            scores = tf.where(is_settled, scores, reranked)

        best = tf.argmax(scores, axis=1)
        is_best = tf.one_hot(best, tf.shape(scores)[1], True, False)
        is_meant = (evidence.fits >= FITS) & (is_literal & (tf.gather(evidence.fits, best, batch_dims=1) >= FITS))[
            :, None
        ]
        is_meant &= ~has_colour[:, None] | (scores >= LEAST_SHARE * tf.reduce_max(scores, axis=1, keepdims=True))
        # Whoever gives an order or details means one box. A doubt about which is ours, unless the boxes tie.
        is_loose = (is_literal | (readings.words[:, 2] == "")) & (readings.program.keys[:, SUBJECT] == NONE)
        margins = tf.where(is_loose, self._margin, min(self._margin, TIE))[:, None]
        outputs = with_rivals(scores, found.boxes, margins, also=is_meant)
        distinct = tf.map_fn(lambda kinds: once_each(found, kinds), evidence.kinds)
        outputs["rivals"] &= (distinct >= SAME_KIND) & ~_is_something_else(view, readings, best, tf.shape(scores)[1])
        # Where a phrase isn't refused, the boxes that fit it keep a half.
        trust = tf.minimum(2 * match, 1.0)[:, None]
        outputs["fits"] = tf.where(
            is_plural[:, None],
            tf.where(match[:, None] >= 0.5, evidence.fits, evidence.fits * trust / 2),
            match[:, None] * tf.where(is_best | outputs["rivals"], 1.0, scores),
        )
        outputs["fits"] = tf.where(evidence.is_offered, outputs["fits"], 0.0)
        outputs = with_sets(outputs | {"match": match}, is_plural, readings.program.counts[:, SUBJECT])
        match, is_kept = outputs.pop("match"), tf.reduce_any(evidence.is_offered, axis=0)
        outputs = {name: tf.boolean_mask(part, is_kept, axis=1) for name, part in outputs.items()}
        outputs |= {"match": match} if self.weights.match else {}
        outputs |= self.said(readings, _is_taught(evidence))

        chances = tf.where(evidence.is_offered, evidence.kinds * match[:, None], -1.0)
        labels = tf.gather(readings.nouns.text[:, SUBJECT], tf.argmax(chances, axis=0))
        added = (found.boxes, labels, tf.reduce_max(chances, axis=0))
        return outputs, Added(*(tf.boolean_mask(part, is_kept & found.is_added) for part in added))

    def without_boxes(self, texts: Any) -> dict[str, Any]:
        """The outputs of `rank` where there is no box to choose from."""
        return self.silence(tf.size(texts), 0) | self.said(self.reader.read(texts), tf.zeros_like(texts, tf.bool))

    @staticmethod
    def said(readings: Reading, is_taught: Any) -> dict[str, Any]:
        """The outputs of `rank` that tell how each phrase was read. A taught word may look like another language's."""
        unknown_words = tf.where(readings.is_foreign & is_taught, "", readings.unknown_words)
        return {
            "reading": readings.text,
            "unknown_words": unknown_words,
            "is_understood": unknown_words == "",
            "is_plural": readings.program.is_plural,
            "is_cut": readings.is_cut,
            "is_foreign": readings.is_foreign & ~is_taught,
        }

    def silence(self, texts: Any, boxes: Any) -> dict[str, Any]:
        """The outputs of `rank` for that many texts without a word."""
        outputs = {name: tf.zeros([texts, boxes]) for name in ("scores", "fits")}
        outputs |= {name: tf.zeros([texts, boxes], tf.bool) for name in ("within_margin", "rivals")}
        outputs |= {name: tf.zeros([texts], tf.bool) for name in ("is_cut", "is_foreign", "is_understood", "is_plural")}
        outputs |= {name: tf.zeros([texts], tf.string) for name in ("reading", "unknown_words")}
        return outputs | ({"match": tf.zeros([texts])} if self.weights.match else {})

    def _match(self, readings: Reading, evidence: Evidence, scores: Any) -> Any:
        if self.weights.match is None:
            return tf.ones_like(scores[:, 0])
        match = tf.sigmoid(
            tf.reduce_sum(match_terms(evidence, scores) * tf.constant(self.weights.match, tf.float32), axis=1)
        )
        taught = tf.exp(tf.reduce_max(tf.where(evidence.is_offered, evidence.taught, -np.inf), axis=1))
        is_bare = tf.reduce_all(readings.program.relations == NONE, axis=1)
        return tf.where(_is_taught(evidence) & is_bare, tf.maximum(match, taught), match)


class _NeverEmpty:
    """The heads need a box, so where the detector found none the whole photo stands in."""

    def __init__(self, view: View) -> None:
        lacking = tf.cast(tf.size(view.boxes) == 0, tf.int32)
        self._view, self.size = view, view.size
        self.boxes = tf.concat([view.boxes, tf.pad(view.size, [[2, 0]])[None][:lacking]], axis=0)
        self.confidences = tf.pad(view.confidences, [[0, lacking]], constant_values=1e-3)
        self.class_probs = tf.pad(view.class_probs, [[0, lacking], [0, 0]])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._view, name)


def scores_of(evidence: Evidence, weights: Any) -> Any:
    """[T, M], each row summing to 1."""
    own = tf.matmul(evidence.gates, np.float32(weights).reshape(evidence.gates.shape[1], -1))
    logits = tf.matmul(evidence.terms, own[..., None])[..., 0] + evidence.taught
    return tf.where(evidence.is_offered, tf.nn.softmax(tf.where(evidence.is_offered, logits, -1e9)), 0.0)


def match_terms(evidence: Evidence, scores: Any) -> Any:
    """[T, gates * terms]"""
    colour = tf.math.log(tf.reduce_sum(scores * tf.exp(evidence.colours), axis=1, keepdims=True) + 0.01)
    terms = evidence.gates[..., None] * tf.concat([evidence.cues, colour], axis=1)[:, None]
    return tf.reshape(terms, [-1, terms.shape[1] * terms.shape[2]])


def _is_something_else(view: View, readings: Reading, best: Any, count: Any) -> Any:
    """bool [T, M]: the detector gives a box a class that neither the subject's noun nor the `best` box [T] has."""
    is_of = tf.pad(tf.cast(view.class_probs >= SEEN, tf.float32), [[0, count - tf.shape(view.class_probs)[0]], [0, 0]])
    allowed = tf.gather(is_of, best) + readings.nouns.classes[:, SUBJECT, : tf.shape(is_of)[1]]
    is_ruled_out = tf.matmul(tf.cast(allowed == 0, tf.float32), is_of, transpose_b=True) > 0
    return is_ruled_out & (readings.nouns.text[:, SUBJECT] != "")[:, None]


def _is_literal(readings: Reading) -> Any:
    """Whether the program says all that each phrase does."""
    return ~readings.is_wordy & (readings.confidence >= 0.5) & (readings.nouns.text[:, SUBJECT] != "")


def _is_taught(evidence: Evidence) -> Any:
    return tf.reduce_any(evidence.taught < 0, axis=1)
