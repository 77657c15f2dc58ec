"""From one phrase's scores to what a caller decides by: "which one?", "not here", "not understood", or a set."""

from typing import Any

import numpy as np
import tensorflow as tf

from deixis.data.dataset import HIT_IOU
from deixis.models.graph_functions import joined_words
from deixis.models.refexp.grounding.evidence import Evidence
from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.grounding.looks import SMALLEST_SIDE
from deixis.models.refexp.grounding.nouns import SEEN
from deixis.models.refexp.grounding.resolving import Resolution
from deixis.models.refexp.language.english import COLOURS
from deixis.models.refexp.language.program import NONE, NOUN_PHRASES, SUBJECT
from deixis.models.refexp.language.reading import Reading
from deixis.preprocessing.cropping import overlaps

TIE = 0.2
"""In log score. A phrase with an order or details names one box, so it is ambiguous only where scores tie."""
LEAST_FIT, LEAST_SHARE, SAME_KIND = 0.25, 0.15, 0.4
"""For a rival: its share of the best fit, its share of the best score where colours matter, and its `kinds`."""
LEAST_SUPPORT = 0.3
"""A fused phrase is "not here" if no box of the kind has this chance of the colours and looks that it asks for."""
_JUST_SHORT = 0.49
"""The highest `match` of a set that lacks a member: just under what counts as found."""
_IS_HUE = np.tile([name not in ("black", "white", "grey") for name in COLOURS], 3)


def verdict(
    margin: float,
    reading: Reading,
    evidence: Evidence,
    resolution: Resolution,
    scores: Any,
    match: Any,
    scene: Scene,
    is_grey: Any,
) -> dict[str, Any]:
    """The outputs of `locate`, from the `scores` [M] and `match` of the fusion, or else of the program."""
    program, is_fused, fits = reading.program, evidence.is_fused, resolution.answer.fits
    unknown_words = joined_words(tf.stack([reading.unknown_words, *_unseen(reading, resolution, scene, is_grey)]))
    is_answered = (unknown_words == "") & tf.reduce_any(evidence.is_offered)
    match = tf.where(is_fused, _supported(match, reading, resolution), match)
    match, scores = tf.where(is_answered, match, 0.0), tf.where(evidence.is_offered, scores, 0.0)
    is_close, rivals = _rivals(margin, reading, is_fused, resolution, scores, scene)

    # The program's own fits allow for every box. Fusion gives one answer, so there the best box and its rivals fit.
    is_chosen = rivals | (tf.range(tf.size(scores, tf.int64)) == tf.argmax(scores))
    one = match * tf.where(is_chosen, 1.0, scores)
    fits = tf.where(is_fused, tf.where(program.is_plural, fits * tf.where(match >= 0.5, 1.0, match), one), fits)
    fits = tf.where(evidence.is_offered & is_answered, fits, 0.0)
    # Several boxes are a set's answer and not a doubt, unless there are more of them than the phrase says.
    said, found = program.counts[SUBJECT], tf.math.count_nonzero(fits >= 0.5, dtype=tf.int32)
    return {
        "scores": scores,
        "fits": fits,
        "within_margin": is_close,
        "rivals": tf.where(program.is_plural, (fits >= 0.5) & (said > 0) & (found > said), rivals),
        "match": tf.where(program.is_plural & (found < tf.maximum(said, 1)), tf.minimum(match, _JUST_SHORT), match),
        "reading": reading.text,
        "unknown_words": unknown_words,
        "is_understood": unknown_words == "",
        "is_plural": program.is_plural,
        "is_cut": reading.is_cut,
        "is_foreign": reading.is_foreign,
    }


def _rivals(
    margin: float, reading: Reading, is_fused: Any, resolution: Resolution, scores: Any, scene: Scene
) -> tuple[Any, Any]:
    """bool [M]: the boxes that come close to the best, and those of them between which a caller must choose."""
    fits, best = resolution.answer.fits, tf.argmax(scores)
    is_literal = ~reading.is_wordy & (reading.confidence >= 0.5) & (reading.nouns.texts[SUBJECT] != "")
    is_loose = (is_literal | (reading.words[2] == "")) & (reading.program.keys[SUBJECT] == NONE)
    is_close = scores >= scores[best] * tf.exp(-tf.where(is_fused & ~is_loose, min(margin, TIE), margin))
    # Listeners have favourites, so a box that the program means as much is a rival however they score it.
    is_alike = ~tf.reduce_any(reading.attributes.colours[0, SUBJECT]) | (scores >= LEAST_SHARE * scores[best])
    is_close = (is_close | (is_fused & is_literal & (tf.minimum(fits, fits[best]) >= 0.5) & is_alike)) & (scores > 0)
    # A box that the phrase is plainly false of is no rival, and nor is a second box around the best one's object.
    is_of_kind = (resolution.distinct >= SAME_KIND) & ~_is_something_else(reading, scene, best)
    is_possible = tf.where(is_fused, is_of_kind, fits >= LEAST_FIT * tf.reduce_max(fits))
    return is_close, is_close & is_possible & (overlaps(scene.boxes[best][None], scene.boxes)[0] < HIT_IOU)


def _unseen(reading: Reading, resolution: Resolution, scene: Scene, is_grey: Any) -> list[Any]:
    """The words that this photo can't decide: hues in a grey photo, and the looks of things that are too small."""
    is_of_kind, is_large = resolution.kinds >= 0.5, tf.reduce_min(scene.boxes[:, 2:], axis=1) >= SMALLEST_SIDE
    is_tiny = tf.reduce_any(is_of_kind, axis=1) & ~tf.reduce_any(is_of_kind & is_large, axis=1)
    return [
        tf.where(is_grey & tf.reduce_any(reading.attributes.colours & _IS_HUE), reading.colour_words, ""),
        tf.where(tf.reduce_any(is_tiny & (reading.attributes.bare != "")), reading.look_words, ""),
    ]


def _supported(match: Any, reading: Reading, resolution: Resolution) -> Any:
    """The fusion takes a phrase to name something, so it is held to what colours, looks and taught words show."""
    program = reading.program
    is_needed = program.landmarks()[SUBJECT] & ~program.are_links_negated & ~program.are("except")
    is_needed = (is_needed & program.has_no_alternative()) | (tf.range(NOUN_PHRASES) == SUBJECT)
    support = resolution.support * 0.5 / LEAST_SUPPORT
    is_taught = reading.nouns.taught[:NOUN_PHRASES] > 0
    support = tf.where(is_taught, tf.minimum(support, tf.sigmoid(resolution.seen)), support)
    # The listeners never met a taught word, so on its own it is for its classifier alone to judge.
    match = tf.where(is_taught[SUBJECT] & tf.reduce_all(program.relations == NONE), 1.0, match)
    return tf.minimum(match, tf.reduce_min(tf.where(is_needed, support, 1.0)))


def _is_something_else(reading: Reading, scene: Scene, best: Any) -> Any:
    """bool [M]: the detector gives a box a class that neither the subject's noun nor the `best` box has."""
    is_of = scene.class_probs >= SEEN
    return tf.reduce_any(is_of & ~is_of[best] & ~reading.nouns.classes[SUBJECT], axis=1)
