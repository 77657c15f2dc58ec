"""Runs one phrase's program on the evidence: first the chance that a box is each thing named, and then the executor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.refexp.grounding.evidence import Evidence
from deixis.models.refexp.grounding.executor import Denotation, execute
from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.grounding.nouns import NEVER
from deixis.models.refexp.grounding.parts import Part
from deixis.models.refexp.language.program import NOUN_PHRASES, SUBJECT
from deixis.models.refexp.language.reading import Reading
from deixis.models.refexp.listeners.inference import WORST
from deixis.preprocessing.cropping import shared_areas

PRESUPPOSED = 2.0
"""With listeners, a phrase is taken to name something: its likeliest box gets at least these log-odds. Whether it
really does is left to the fusion."""
NAMED = 1.8
"""Added to the log-odds of a box that the open detector found. They are for any noun and any photo, and what a person
names is more often there. A taught word's are its own classifier's, and stay."""
NEAR_THE_BEST = 0.3
"""With this share of the best box's chance, a box is as likely as not to be what an open noun names."""
SHARPENING = 4
SAME_OBJECT, SURE_BOX = 0.8, 0.95
"""Two found boxes of one kind show one object if they share this much of the smaller, or if sure, of the larger."""


class Resolution(NamedTuple):
    """Of one phrase among M boxes, or with a first axis more, of several."""

    answer: Denotation
    """The executor's."""
    seen: Any
    """[phrases]: the log-odds that each one's likeliest box is what its noun names."""
    kinds: Any
    """[phrases, M]: the chance that a box is of each one's kind, whatever its colours and looks."""
    distinct: Any
    """[M]: the subject's `kinds`, less the boxes that repeat another's object."""
    support: Any
    """[phrases]: the best chance that a box of each one's kind has its colours and looks."""


def resolve(parts: Sequence[Part], reading: Reading, evidence: Evidence, scene: Scene) -> Resolution:
    program, nouns, is_subject = reading.program, reading.nouns, (tf.range(NOUN_PHRASES) == SUBJECT)[:, None]
    # Boxes that were added for other phrases don't exist for this one.
    scene = scene._replace(presence=tf.where(tf.reduce_any(evidence.nouns > NEVER, axis=0), scene.presence, 0.0))
    is_own = (nouns.owners == tf.range(NOUN_PHRASES)[:, None]) & ((nouns.texts != "") | tf.reduce_any(nouns.classes, 1))
    named, excluded = (
        tf.reduce_max(tf.where((is_own & is_chosen)[..., None], evidence.nouns, NEVER), axis=1)
        for is_chosen in (~nouns.is_excluded, nouns.is_excluded)
    )
    named = tf.where(is_subject & ~evidence.is_offered, NEVER, named)
    # "Without a hat" doesn't say that there is any hat.
    may_lack = program.are("has", "holds") & (program.are_links_negated | program.is_plural)
    is_presupposed = (evidence.is_fused & ~may_lack)[:, None]
    is_raised = evidence.is_added & (nouns.taught[:NOUN_PHRASES, None] == 0)
    kinds = tf.where(is_presupposed, presupposed(named), tf.sigmoid(named + tf.where(is_raised, NAMED, 0.0)))

    is_estimated = evidence.is_fused | nouns.is_open[:NOUN_PHRASES]
    kinds = tf.where(is_estimated[:, None], _without_blur(reading, kinds), kinds) * tf.sigmoid(-excluded)
    subject = kinds[SUBJECT]
    distinct = tf.cond(is_estimated[SUBJECT], lambda: _once_each(scene, evidence.is_added, subject), lambda: subject)
    # Beside a plainly green block, one that might pass for green is not what people mean.
    looks = tf.minimum(evidence.colours, evidence.looks)
    support = (tf.reduce_max(kinds * looks, axis=1) + 1e-6) / (tf.reduce_max(kinds, axis=1) + 1e-6)
    looks *= tf.minimum(looks / support[:, None], 1.0)
    is_relative = is_presupposed & nouns.is_open[:NOUN_PHRASES, None]
    members = tf.where(is_relative, _beside_the_best(kinds, looks), kinds)
    chances = tf.where(is_subject & program.is_plural, distinct, members) * looks

    # What only the listeners understand, such as "woman", narrows the subject by how they take its clause.
    heard = evidence.heard[:, 1] - tf.reduce_max(tf.where(subject > 0.5, evidence.heard[:, 1], WORST))
    chances *= tf.where(is_subject & reading.is_wordy, tf.minimum(1.5 * tf.exp(heard / 2), 1.0), 1.0)
    best = tf.reduce_max(chances, axis=1, keepdims=True)
    chances = tf.where(
        is_presupposed, tf.math.divide_no_nan(chances * tf.maximum(best, tf.sigmoid(PRESUPPOSED)), best), chances
    )
    answer = _executed(reading, scene, chances, parts, evidence.is_fused)
    return Resolution(answer, tf.reduce_max(named, axis=1), kinds, distinct, support)


def presupposed(log_odds: Any) -> Any:
    """The chances [..., N] that each box is what a noun names, given that one is."""
    return tf.sigmoid(log_odds + tf.nn.relu(PRESUPPOSED - tf.reduce_max(log_odds, axis=-1, keepdims=True)))


def _beside_the_best(kinds: Any, looks: Any) -> Any:
    """SigLIP rates things of one kind unevenly, which spoils any count of them. So what comes near the best is one."""
    shares = tf.minimum(tf.math.divide_no_nan(kinds, tf.reduce_max(kinds * looks, axis=1, keepdims=True)), 1.0)
    return shares**3 / (shares**3 + NEAR_THE_BEST**3)


def _without_blur(reading: Reading, kinds: Any) -> Any:
    """SigLIP blurs things that touch. Whoever wears a hat looks a little like one, and is not what they hold."""
    program, texts = reading.program, reading.nouns.texts[:NOUN_PHRASES]
    has_noun, parents = texts != "", tf.gather(texts, program.parents)
    is_part = program.are("has", "holds") & has_noun & (parents != "") & (texts != parents)
    kinds *= 1 - tf.where(is_part[:, None], tf.gather(kinds, program.parents), 0.0)
    is_landmark = tf.reduce_max(tf.where((program.landmarks()[SUBJECT] & has_noun)[:, None], kinds, 0.0), axis=0)
    return kinds * (1 - tf.where(((tf.range(NOUN_PHRASES) == SUBJECT) & ~has_noun)[:, None], 0.9 * is_landmark, 0.0))


def _executed(reading: Reading, scene: Scene, chances: Any, parts: Sequence[Part], is_fused: Any) -> Denotation:
    """`scores` weigh every doubt about what the boxes are. A fused phrase is true or false of the likeliest scene,
    though: its many slight doubts would otherwise add up to a box that fits, and one doubtful member spoils a set.
    """
    sharp = tf.where(is_fused, chances**SHARPENING / (chances**SHARPENING + (1 - chances) ** SHARPENING), chances)
    ways = tf.stack([sharp, chances])[: tf.where(is_fused & ~reading.program.is_plural, 2, 1)]
    specs = Denotation(tf.TensorSpec([None]), tf.TensorSpec([None]), tf.TensorSpec([]))
    answers = tf.map_fn(lambda some: execute(reading.program, scene, some, parts), ways, fn_output_signature=specs)
    return Denotation(answers.scores[-1], answers.fits[0], answers.match[0])


def _once_each(scene: Scene, is_added: Any, chances: Any) -> Any:
    """Less the found boxes that repeat a likelier one's object: the same box again, a part of it, or it and others."""
    shared, areas = shared_areas(scene.boxes, scene.boxes), scene.sides**2
    # A box that the detector is sure of may well hold another object of its kind, as a parent does a child.
    is_doubtful = ((scene.presence < SURE_BOX) | is_added)[:, None]
    is_repeat = shared > SAME_OBJECT * tf.where(
        is_doubtful, *(pick(areas[:, None], areas) for pick in (tf.minimum, tf.maximum))
    )
    # A box that the user gave is never dropped.
    is_found = (scene.presence < 1) | is_added
    worth = chances * scene.presence * tf.where(is_added, 0.5, 1.0)
    is_beaten = is_repeat & (worth[:, None] < worth) & (chances >= 0.5)
    return tf.where(is_found & tf.reduce_any(is_beaten, axis=1), 0.1 * chances, chances)
