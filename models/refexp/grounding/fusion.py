"""Score fusion: one weighted sum of the program's, the listeners' and other scores, for a model with listeners."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.models.refexp.grounding.evidence import Evidence
from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.grounding.nouns import NEVER
from deixis.models.refexp.grounding.resolving import Resolution
from deixis.models.refexp.language.program import NONE, NOUN_PHRASES, SUBJECT
from deixis.models.refexp.language.reading import WEARER, Reading
from deixis.models.refexp.listeners.inference import LONG, floored
from deixis.models.refexp.listeners.layout import shipped_layout_listener


class FusionTerms(NamedTuple):
    """What `Weights` weighs for one phrase, or with a first axis more, for several."""

    boxes: Any
    """[M, F]: the `BOX_TERMS`."""
    cues: Any
    """The `MATCH_TERMS` but the last, which depends on the scores."""
    gates: Any


def fusion_terms(reading: Reading, evidence: Evidence, resolution: Resolution, scene: Scene) -> FusionTerms:
    """The small constants keep a logarithm finite, so that no one term can rule a box out."""
    program, answer, kinds = reading.program, resolution.answer, resolution.kinds[SUBJECT]
    has_noun = reading.nouns.texts[:NOUN_PHRASES] != ""
    rows = tf.where(evidence.is_offered | ~tf.reduce_any(evidence.is_offered))
    laid_out = shipped_layout_listener().log_probs(
        reading.words, tf.gather_nd(scene.boxes, rows), scene.size, tf.gather_nd(kinds, rows)
    )
    similarity, *by_crop = tf.unstack(evidence.similarities, axis=1)
    boxes = [
        *tf.unstack(evidence.heard, axis=1),
        similarity,
        tf.math.log(scene.presence + 1e-3),
        tf.math.log(kinds + 0.01),
        tf.math.log(evidence.colours[SUBJECT] + 0.02),
        tf.math.log(answer.scores + 0.02),
        tf.math.log(answer.fits + 0.002),
        tf.cast(evidence.is_added, tf.float32),
        tf.scatter_nd(rows, floored(laid_out), tf.shape(kinds, tf.int64)),
        *by_crop,
    ]
    # A landmark must be there unless the phrase denies it, or offers another.
    is_needed = (program.relations != NONE) & has_noun & ~program.are_links_negated & ~program.are("except")
    seen = tf.math.unsorted_segment_max(tf.where(is_needed, resolution.seen, NEVER), program.clauses, NOUN_PHRASES)
    seen = tf.where(is_needed, tf.gather(seen, program.clauses), -NEVER)
    cues = [
        1.0,
        *tf.unstack(tf.clip_by_value(evidence.presence, -6, 6) / 2),
        tf.reduce_max(tf.gather_nd(similarity, rows)) - 3,
        tf.where(has_noun[SUBJECT], tf.clip_by_value(resolution.seen[SUBJECT], -6, 3), 0.0),
        tf.clip_by_value(tf.reduce_min(seen), -6, 0),
        tf.math.log(answer.match + 0.02),
    ]
    return FusionTerms(tf.stack(boxes, axis=1), tf.stack(cues), _gates(reading, seen))


def _gates(reading: Reading, seen: Any) -> Any:
    """The `GATES`. `seen` [phrases] are the log-odds that each landmark is there."""
    program, nouns, attributes = reading.program, reading.nouns, reading.attributes
    has_landmark, has_noun = tf.reduce_any(program.relations != NONE), nouns.texts[SUBJECT] != ""
    has_rank = (program.are_superlative | program.are_orders_negated | (program.starts > 0))[SUBJECT]
    negations = [program.are_links_negated, program.are_orders_negated, program.are("except"), nouns.is_excluded]
    negations += [attributes.looks[1] != "", tf.reduce_any(attributes.colours[1], axis=1)]
    gates = [
        *(True, has_landmark, tf.where(has_landmark, tf.sigmoid(tf.reduce_min(seen)), 0.0)),
        *(has_rank | program.is_plural, reading.is_wordy, ~has_noun),
        nouns.is_open[SUBJECT] & ~tf.reduce_any(nouns.classes[WEARER]),
        *(1 - reading.confidence, reading.words[LONG] != "", tf.reduce_any(program.are("has", "holds"))),
        tf.reduce_any(tf.concat(negations, axis=0)),
        (program.counts[SUBJECT] > 0) | (program.groups[SUBJECT] > 0),
        # The detector can be trusted that a class is absent, more than anything can that a wall or a shelf is.
        (tf.reduce_min(seen) < -NEVER) & ~nouns.is_open[tf.argmin(seen)],
    ]
    return tf.stack([tf.cast(gate, tf.float32) for gate in gates])


def fused_scores(readings: Reading, evidence: Evidence, terms: FusionTerms, weights: Any) -> Any:
    """[T, M], each row summing to 1. The weights were fitted with no taught word, so its classifier counts apart."""
    own = tf.matmul(terms.gates, np.float32(weights).reshape(terms.gates.shape[1], -1))
    logits = tf.matmul(terms.boxes, own[..., None])[..., 0]
    by_teaching = floored(tf.math.log_sigmoid(evidence.nouns[:, SUBJECT]))
    logits += tf.where(readings.nouns.taught[:, SUBJECT, None] > 0, by_teaching, 0.0)
    return tf.nn.softmax(tf.where(evidence.is_offered, logits, -1e9))


def match_terms(evidence: Evidence, terms: FusionTerms, scores: Any) -> Any:
    """[T, gates * terms]"""
    colour = tf.math.log(tf.reduce_sum(scores * evidence.colours[:, SUBJECT], axis=1, keepdims=True) + 0.01)
    products = terms.gates[..., None] * tf.concat([terms.cues, colour], axis=1)[:, None]
    return tf.reshape(products, [-1, products.shape[1] * products.shape[2]])
