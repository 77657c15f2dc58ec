"""From the evidence for nouns, colours and looks, to the chances that the executor works with."""

from typing import Any

import tensorflow as tf

from deixis.models.refexp.compositional.finder import Found, presupposed
from deixis.models.refexp.compositional.reading import Reading
from deixis.models.refexp.language.program import NOUN_PHRASES, SUBJECT, Program
from deixis.models.refexp.symbolic.executor import Answer, execute
from deixis.models.refexp.symbolic.geometry import Scene
from deixis.models.refexp.symbolic.relations import overlaps

SHARPENING = 4
ON_AN_OWNER = 1.8
"""Added to the log-odds of a part that the open detector found. They are for any box in a photo, and one that lies on
a likely owner is more often real."""
SAME_OBJECT, SURE_BOX = 0.8, 0.95
"""Two found boxes of one kind show one object if they share this much of the smaller, or if sure, of the larger."""
NEVER = -30.0
WORST = -8.0
"""No learnt head rules a box out alone: on photos unlike its own it is sure and wrong."""


def masses_of(
    found: Found, reading: Reading, logits: Any, is_offered: Any, colours: Any, heard: Any
) -> tuple[Any, Any, Any, Any]:
    """For each noun phrase, from its nouns' `logits`: the log-odds [phrases, M] that it names a box, and whether it has
    a noun. Then `Evidence.kinds`, and the masses that the executor takes. `heard` [M] is the clause's log score.
    """
    program, is_subject = reading.program, (tf.range(NOUN_PHRASES) == SUBJECT)[:, None]
    is_own = (reading.owners == tf.range(NOUN_PHRASES)[:, None]) & (reading.nouns.text != "")
    named, excluded = (
        tf.reduce_max(tf.where((is_own & is_chosen)[..., None], logits, NEVER), axis=1)
        for is_chosen in (~reading.is_excluded, reading.is_excluded)
    )
    has_noun = tf.reduce_any(is_own & ~reading.is_excluded, axis=1)
    anything = tf.where(found.is_added, NEVER, tf.math.log(found.confidences / (1.01 - found.confidences)))
    named = tf.where(is_subject & ~is_offered, NEVER, tf.where(has_noun[:, None], named, anything))
    # "Without a hat" doesn't say that there is any hat.
    may_lack = (program.are("has", "holds") & (program.are_links_negated | program.is_plural))[:, None]
    chances = tf.where(may_lack, tf.sigmoid(named + tf.where(found.is_added, ON_AN_OWNER, 0.0)), presupposed(named))
    # Whoever wears a hat looks a little like one.
    texts = reading.nouns.text[:NOUN_PHRASES]
    is_part = program.are("has", "holds") & has_noun & (texts != tf.gather(texts, program.parents))
    chances *= 1 - tf.where(
        (is_part & tf.gather(has_noun, program.parents))[:, None], tf.gather(chances, program.parents), 0.0
    )
    # "The thing she is holding" is not the woman.
    is_landmark = tf.reduce_max(tf.where((program.landmarks()[SUBJECT] & has_noun)[:, None], chances, 0.0), axis=0)
    kinds = chances[SUBJECT] * (1 - tf.where(has_noun[SUBJECT], 0.0, 0.9 * is_landmark))
    kinds = tf.where(program.is_plural, once_each(found, kinds), kinds)

    is_coloured = tf.where(
        tf.reduce_any(reading.colours > 0, axis=2, keepdims=True), tf.sigmoid(2 * colours), [[[1.0]], [[0.0]]]
    )
    # What only the listeners understand narrows the subject by how they take its clause.
    heard = tf.minimum(1.5 * tf.exp((heard - tf.reduce_max(tf.where(kinds > 0.5, heard, WORST))) / 2), 1.0)
    narrowed = tf.where(reading.is_denied, 1.02 - heard, tf.where(reading.is_wordy, heard, 1.0))
    masses = (
        tf.where(is_subject, kinds * narrowed, chances) * is_coloured[0] * (1 - is_coloured[1]) * tf.sigmoid(-excluded)
    )
    best = tf.reduce_max(masses, axis=1, keepdims=True)
    masses = tf.where(may_lack, masses, tf.math.divide_no_nan(masses * tf.maximum(best, 0.88), best))
    return named, has_noun, kinds, masses


def executed(program: Program, scene: Scene, masses: Any) -> Answer:
    """`scores` weigh every doubt about what the boxes are. A phrase is true or false of the likeliest scene, though:
    many slight doubts would otherwise add up to a box that fits, and one doubtful member spoils a set.
    """
    sharp = masses**SHARPENING / (masses**SHARPENING + (1 - masses) ** SHARPENING)
    specs = Answer(tf.TensorSpec([None]), tf.TensorSpec([None]), tf.TensorSpec([]))
    ways = tf.stack([sharp, masses])[: tf.where(program.is_plural, 1, 2)]
    scores, fits, match = tf.map_fn(lambda some: execute(program, scene, some), ways, fn_output_signature=specs)
    return Answer(scores[-1], fits[0], match[0])


def once_each(found: Found, chances: Any) -> Any:
    """Less the found boxes that repeat a likelier one's object: the same box again, a part of it, or it and others."""
    scene = Scene(found.boxes, None, None, None)
    shared, areas = tf.reduce_prod(overlaps(scene), axis=2), scene.sides**2
    # A box that the detector is sure of may well hold another object of its kind, as a parent does a child.
    is_doubtful = ((found.confidences < SURE_BOX) | found.is_added)[:, None]
    is_repeat = shared > SAME_OBJECT * tf.where(
        is_doubtful, *(pick(areas[:, None], areas) for pick in (tf.minimum, tf.maximum))
    )
    # The user's own boxes are objects by their word.
    is_found = (found.confidences < 1) | found.is_added
    worth = chances * found.confidences * tf.where(found.is_added, 0.5, 1.0)
    is_beaten = is_repeat & (worth[:, None] < worth) & (chances >= 0.5)
    return tf.where(is_found & tf.reduce_any(is_beaten, axis=1), 0.1 * chances, chances)
