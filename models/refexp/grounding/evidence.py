"""What speaks for each box: its class, its colours, and where a phrase needs them, SigLIP and the listeners."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.graph_functions import after_zeros, for_each
from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.grounding.looks import foils_of, look_log_odds
from deixis.models.refexp.grounding.model import EncoderHeads, GroundingModel
from deixis.models.refexp.grounding.nouns import NEVER, SEEN, NounFinder, logit
from deixis.models.refexp.grounding.view import Perception
from deixis.models.refexp.language.program import NOUN_PHRASES, SUBJECT
from deixis.models.refexp.language.reading import NOUNS, WEARER, Reading
from deixis.models.refexp.listeners.appearance import appearance_spec
from deixis.models.refexp.listeners.inference import Heard
from deixis.models.token_ids import UNKNOWN


class Evidence(NamedTuple):
    """For T phrases and M boxes. Without the first axis, it is for one phrase."""

    is_fused: Any
    """bool [T]: the listeners have a say. Any other phrase is answered by its program alone."""
    is_offered: Any
    """bool [T, M]: the boxes that a phrase may mean. The others can only be landmarks."""
    is_added: Any
    """bool [T, M]: the open detector's boxes."""
    nouns: Any
    """[T, NOUNS, M]: the log-odds that a box is real, and is what each noun names."""
    colours: Any
    looks: Any
    """Both [T, phrases, M]: the chance that a box has those that each noun phrase asks for. 1 if it asks for none."""
    heard: Any
    presence: Any
    """As in `Heard`."""
    similarities: Any
    """[T, M, 3]: of a box with the subject's clause, and of its crop with that clause and with the listeners' focus."""


EVIDENCE = Evidence(
    *(tf.TensorSpec(shape, tf.bool) for shape in ([None], [None, None], [None, None])),
    *(tf.TensorSpec([None, rows, None]) for rows in (NOUNS, NOUN_PHRASES, NOUN_PHRASES)),
    *map(tf.TensorSpec, ([None, None, 3], [None, 2], [None, None, 3])),
)


def plain_evidence(view: Perception, scene: Scene, readings: Reading, is_offered: Any) -> Evidence:
    """From the detector's classes and the boxes' colours alone. `is_offered` is [M]."""
    nouns, shape = readings.nouns, tf.stack([tf.size(readings.text), tf.size(is_offered)])
    masses = tf.tensordot(tf.cast(nouns.classes, tf.float32), scene.class_probs, [[2], [1]])
    # With no noun, as in "the left one", a box that is of no class at all will do.
    is_anything = (nouns.texts == "") & (tf.range(NOUNS) < NOUN_PHRASES)
    masses += tf.where(is_anything[..., None], 1 - tf.reduce_sum(scene.class_probs, axis=1), 0.0)
    unheard = tf.zeros([shape[0], shape[1], 3])
    return Evidence(
        is_fused=tf.zeros(shape[:1], tf.bool),
        is_offered=tf.broadcast_to(is_offered, shape),
        is_added=tf.zeros(shape, tf.bool),
        nouns=logit(masses * scene.presence),
        colours=_colours(view, scene, readings),
        looks=tf.ones([shape[0], NOUN_PHRASES, shape[1]]),
        heard=unheard,
        presence=tf.zeros([shape[0], 2]),
        similarities=unheard,
    )


def _colours(view: Perception, scene: Scene, readings: Reading) -> Any:
    said = tf.cast(readings.attributes.colours, tf.float32)

    def judged() -> Any:
        log_odds = tf.reshape(view.colours(scene.boxes), [-1, said.shape[-1]])
        has, lacks = (tf.tensordot(said, tf.math.log_sigmoid(each), [[3], [1]]) for each in (log_odds, -log_odds))
        counts = tf.reduce_sum(said[:, 0], axis=2, keepdims=True)
        # Each of "black and white" covers only a part of its box, so they count by their geometric mean.
        every, either = tf.exp(has[:, 0] / tf.maximum(counts, 1.0)), 1 - tf.exp(lacks[:, 0])
        return tf.where(readings.attributes.is_either[..., None] & (counts > 1), either, every) * tf.exp(lacks[:, 1])

    shape = [tf.size(readings.text), NOUN_PHRASES, tf.size(scene.presence)]
    return tf.cond(tf.reduce_any(said > 0), judged, lambda: tf.ones(shape))


class Queries(NamedTuple):
    """The text vectors that crops are compared with."""

    looks: Any
    """[T, 2, phrases, D]"""
    foils: Any
    """[T * phrases, F, D]: what each noun phrase's looks are told from."""
    subject: Any
    """[T, 2, D]: the subject's clause, and the listeners' focus."""


class EvidenceExtractor:
    """Adds what SigLIP, the open detector and the listeners see. No phrase's evidence depends on the other phrases."""

    def __init__(self, model: GroundingModel, heads: EncoderHeads, finder: NounFinder) -> None:
        self._model, self._heads, self._finder = model, heads, finder
        if heads.listeners:
            words, flags = tf.TensorSpec([None, None], tf.string), tf.TensorSpec([None, None], tf.bool)
            rows = [EVIDENCE.is_fused, words, flags, tf.TensorSpec([None, None, heads.whitening.width]), flags]
            self._hear = for_each(self._heard, rows, [appearance_spec(heads.whitening)])

    def first_look(
        self, view: Perception, scene: Scene, readings: Reading, is_offered: Any, is_fused: Any, may_add: Any
    ) -> tuple[Scene, Evidence, Queries]:
        """From one pass over the photo. Unless it `may_add`, the open detector's boxes are only landmarks."""
        nouns, attributes, whitening = readings.nouns, readings.attributes, self._heads.whitening
        # A trained detector needs no second opinion on its own classes, unless the listeners have a say.
        is_estimated = (nouns.texts != "") & (nouns.is_open | is_fused[:, None])
        words = readings.words[:, : tf.reduce_max(tf.math.count_nonzero(readings.words != "", axis=1))]
        bare = tf.reshape(attributes.bare, [-1])
        noun_vectors, looks, foils, clauses, word_vectors = self._embedded(
            view,
            tf.where(is_estimated, nouns.texts, ""),
            attributes.looks,
            tf.where(bare[:, None] == "", "", foils_of(bare)),
            tf.where(is_fused, readings.clause, ""),
            tf.where(is_fused[:, None], words, ""),
        )

        classes = tf.cast(nouns.classes, tf.float32)
        is_sought = is_estimated & (tf.reduce_max(tf.tensordot(classes, scene.class_probs, [[2], [1]]), axis=2) < SEEN)
        # Whoever wears "blue shirt" will do, if the detector sees anyone.
        is_sought &= ~((is_estimated & ~is_sought)[:, WEARER, None] & (tf.range(NOUNS) == SUBJECT))
        slots = tf.where(is_estimated | (tf.range(NOUNS) == SUBJECT))
        asked = (tf.gather_nd(each, slots) for each in (nouns.texts, classes, noun_vectors, is_sought))
        found = self._finder.find(view, scene, *asked)
        vectors = found.appearance["views"][:, 0] + whitening.box_mean[0]
        by_teaching = after_zeros(tf.transpose(self._heads.taught.logits(vectors)))
        taught = tf.gather_nd(nouns.taught, slots)
        log_odds = tf.where(taught[:, None] > 0, tf.gather(by_teaching, taught), self._finder.log_odds(found))
        shape = tf.stack([tf.size(is_fused, tf.int64), NOUNS, tf.shape(vectors, tf.int64)[0]])
        log_odds = tf.tensor_scatter_nd_update(tf.fill(shape, NEVER), slots, tf.where(found.is_for, log_odds, NEVER))

        is_added = tf.range(tf.shape(vectors)[0]) >= tf.size(is_offered)
        evidence = plain_evidence(
            view, found.scene, readings, tf.pad(is_offered, [[0, tf.size(is_added) - tf.size(is_offered)]])
        )
        log_odds = tf.where(is_estimated[..., None], log_odds, tf.where(is_added, NEVER, evidence.nouns))
        is_subject = (nouns.owners == SUBJECT) & ~nouns.is_excluded
        is_offered = evidence.is_offered | (
            may_add & is_added & tf.reduce_any(is_subject[..., None] & (log_odds > NEVER), axis=1)
        )
        heard = Heard(evidence.heard, evidence.presence, tf.zeros_like(clauses))
        if self._heads.listeners:
            heard = self._hear(is_fused, readings.words, readings.in_clause, word_vectors, is_offered, found.appearance)
        queries = Queries(looks, foils, tf.stack([whitening.centre_texts(clauses), heard.focus], axis=1))
        similarities = tf.matmul(queries.subject[:, 0], found.appearance["views"][:, 0], transpose_b=True)
        evidence = evidence._replace(
            is_fused=is_fused,
            is_offered=is_offered,
            is_added=evidence.is_added | is_added,
            nouns=log_odds,
            looks=_looks(vectors, readings, queries),
            heard=heard.scores,
            presence=heard.presence,
            similarities=tf.pad(similarities[..., None], [[0, 0], [0, 0], [0, 2]]),
        )
        return found.scene, evidence, queries

    def closer_look(
        self, view: Perception, scene: Scene, readings: Reading, evidence: Evidence, queries: Queries, running: Any
    ) -> Evidence:
        """With SigLIP's look at each box alone, for those whose weight in `running` [T, M] is above 0."""
        wanted = tf.where(tf.reduce_any(running > 0, axis=0))
        shape = [tf.size(scene.presence, tf.int64), self._heads.whitening.width]
        crops = tf.scatter_nd(wanted, view.crops(tf.gather_nd(scene.boxes, wanted)), shape)
        similarities = tf.transpose(tf.tensordot(queries.subject, crops, [[2], [1]]), [0, 2, 1])
        # Centred on their mean, so that the cropped boxes gain nothing together over those that were not.
        shares = tf.math.divide_no_nan(running, tf.reduce_sum(running, axis=1, keepdims=True))[..., None]
        centred = tf.where(shares > 0, similarities - tf.reduce_sum(shares * similarities, axis=1, keepdims=True), 0.0)
        return evidence._replace(
            looks=tf.where(running[:, None] > 0, _looks(crops, readings, queries), evidence.looks),
            similarities=tf.concat([evidence.similarities[..., :1], centred], axis=2),
        )

    def _embedded(self, view: Perception, *groups: Any) -> list[Any]:
        """The text vectors [..., D] of each of `groups`. An empty text gets any vector.

        The text tower is most of a phrase's cost, so it runs once, and only for what the vocabulary lacks.
        """
        texts, places = tf.unique(tf.concat([tf.reshape(each, [-1]) for each in groups], axis=0))
        tokens = self._heads.vocabulary.table.lookup(texts)
        new, known = tf.where((tokens == UNKNOWN) & (texts != "")), self._heads.whitening.token_vectors(tokens)
        vectors = tf.tensor_scatter_nd_update(known, new, view.embed_texts(tf.gather_nd(texts, new)))
        by_group = tf.split(places, tf.stack(list(map(tf.size, groups))), num=len(groups))
        return [
            tf.gather(vectors, tf.reshape(some, tf.shape(each))) for some, each in zip(by_group, groups, strict=True)
        ]

    def _heard(
        self, is_fused: Any, words: Any, in_clause: Any, vectors: Any, is_offered: Any, appearance: Any
    ) -> Heard:
        listeners: Any = self._heads.listeners
        return tf.cond(
            is_fused & tf.reduce_any(is_offered),
            lambda: listeners.hear(words, in_clause, vectors, is_offered, appearance),
            lambda: Heard(tf.zeros([tf.size(is_offered), 3]), tf.zeros([2]), tf.zeros_like(vectors[0])),
        )


def _looks(vectors: Any, readings: Reading, queries: Queries) -> Any:
    """`Evidence.looks`, from the boxes' unit `vectors` [M, D]."""
    has, lacks = (
        tf.sigmoid(look_log_odds(vectors, tf.reshape(looks, [-1, vectors.shape[1]]), queries.foils))
        for looks in tf.unstack(queries.looks, 2, axis=1)
    )
    has, lacks = (tf.reshape(each, [-1, NOUN_PHRASES, tf.shape(vectors)[0]]) for each in (has, lacks))
    is_said = (readings.attributes.looks != "")[..., None]
    return tf.where(is_said[:, 0], has, 1.0) * tf.where(is_said[:, 1], 1 - lacks, 1.0)
