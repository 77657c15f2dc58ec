"""What speaks for each box: a phrase's program, its nouns and colours, and the learnt listeners and speaker."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.graph_optimiser import unoptimised
from deixis.models.refexp.compositional.finder import Finder, Found, View
from deixis.models.refexp.compositional.layout import shipped_layout_listener
from deixis.models.refexp.compositional.masses import NEVER, WORST, executed, masses_of
from deixis.models.refexp.compositional.probes import colour_evidence
from deixis.models.refexp.compositional.reading import NOUNS, WEARER, PhraseReader, Reading
from deixis.models.refexp.compositional.weights import BOX_TERMS, GATES, KIND_TERMS, MATCH_TERMS, Composition
from deixis.models.refexp.language.program import NONE, NOUN_PHRASES, SUBJECT
from deixis.models.refexp.pragmatic.locator import EmbedTexts, Locator, pooled, scene_spec, speaker_log_probs
from deixis.models.refexp.symbolic.geometry import Scene
from deixis.models.token_ids import PAD, UNKNOWN

LONG = 8
"""Words."""


class Evidence(NamedTuple):
    """For T phrases and M boxes."""

    is_offered: Any
    """bool [T, M]: the boxes that a phrase may mean."""
    terms: Any
    """[T, M, F]: the `BOX_TERMS`."""
    cues: Any
    """[T, Q]: the `MATCH_TERMS` but the last, which depends on the scores."""
    gates: Any
    kinds: Any
    """[T, M]: the chance that a box is of the subject's kind, given that one is."""
    colours: Any
    """[T, M]: the `colour_evidence` for the subject's colours, or 0."""
    fits: Any
    """[T, M]: by the program."""
    taught: Any
    """[T, M]: the log-probability of a taught subject, or 0."""
    queries: Any
    """As in `FusionTerms`."""


class Witness:
    def __init__(
        self, weights: Composition, locator: Locator, reader: PhraseReader, finder: Finder, embed_texts: EmbedTexts
    ) -> None:
        self._weights, self._locator, self._finder, self._embed_texts = weights, locator, finder, embed_texts
        self.layout = shipped_layout_listener()
        self._whitening = whitening = locator.heads.whitening
        numbers, flags = tf.TensorSpec([None]), tf.TensorSpec([None], tf.bool)
        found = Found(
            *(tf.TensorSpec([None, 4]), numbers, flags, scene_spec(whitening)),
            *(tf.TensorSpec([None, None, len(KIND_TERMS)]), tf.TensorSpec([None], tf.int32)),
            tf.TensorSpec([None, None], tf.bool),
        )
        places = tf.TensorSpec([None, None], tf.int32)
        specs = [found, tf.TensorSpec([2]), reader.specs, places, places, tf.TensorSpec([None, whitening.width])]
        self._weigh = tf.function(self._for_phrases, [*specs, tf.TensorSpec([], tf.bool)], autograph=False)

    def evidence(self, view: View, readings: Reading, may_add: Any) -> tuple[Found, Evidence]:
        """Unless `may_add`, the open detector's boxes serve only as landmarks. No phrase depends on the others."""
        nouns, slots = _distinct(readings.nouns.text)
        classes = tf.math.unsorted_segment_max(readings.nouns.classes, slots, tf.size(nouns))
        is_unseen = tf.gather(self._finder.is_unseen(view, classes) & (nouns != ""), slots)
        # Whoever wears "blue shirt" will do, if the detector sees anyone.
        is_worn = (readings.nouns.text[:, WEARER] != "") & ~is_unseen[:, WEARER]
        is_unseen &= ~(is_worn[:, None] & (tf.range(NOUNS) == SUBJECT))
        # A noun that one phrase seeks and another doesn't is two nouns.
        keys, slots = _distinct(2 * slots + tf.cast(is_unseen, tf.int32))
        nouns, classes = tf.gather(nouns, keys // 2), tf.gather(classes, keys // 2)

        is_new = self._locator.lexicon.table.lookup(readings.words) == UNKNOWN
        gists = readings.gist[:, None]
        wanted = tf.concat([gists, tf.where(is_new & (readings.words != ""), readings.words, gists)], axis=1)
        texts, places = tf.unique(tf.concat([tf.where(nouns == "", gists[0], nouns), tf.reshape(wanted, [-1])], axis=0))
        vectors = self._vectors(texts)
        noun_vectors, places = tf.gather(vectors, places[: tf.size(nouns)]), places[tf.size(nouns) :]
        found = self._finder.find(view, nouns, classes, noun_vectors, keys % 2 == 1)
        places = tf.reshape(places, tf.shape(wanted))
        with unoptimised():
            return found, self._weigh(found, view.size, readings, slots, places, vectors, may_add)

    def _vectors(self, texts: Any) -> Any:
        """The text tower is most of a phrase's cost, and a word of the vocabulary has its vector already."""
        tokens = self._locator.lexicon.table.lookup(texts)
        new = tf.where(tokens == UNKNOWN)
        known = self._whitening.token_vectors(tokens)
        return tf.tensor_scatter_nd_update(known, new, self._embed_texts(tf.gather_nd(texts, new)))

    def _for_phrases(
        self, found: Found, size: Any, readings: Reading, slots: Any, places: Any, vectors: Any, may_add: Any
    ) -> Evidence:
        logits = tf.where(found.is_for, self._finder.logits(found.terms, found.regimes), NEVER)
        weights = self._weights
        colours = colour_evidence(self._whitening, found.scene, weights.colour_vectors, weights.colour_probe)

        def for_one(parts: tuple[Reading, Any, Any]) -> Evidence:
            reading, slots, places = parts
            is_subject = (reading.owners == SUBJECT) & ~reading.is_excluded
            is_for = tf.reduce_any(tf.gather(found.is_for, slots) & is_subject[:, None], axis=0)
            is_offered = ~found.is_added | (may_add & is_for)
            return self._for_phrase(
                found, size, reading, tf.gather(logits, slots), is_offered, tf.gather(vectors, places), colours
            )

        per_box = tf.TensorSpec([None])
        specs = Evidence(
            is_offered=tf.TensorSpec([None], tf.bool),
            terms=tf.TensorSpec([None, len(BOX_TERMS)]),
            cues=tf.TensorSpec([len(MATCH_TERMS) - 1]),
            gates=tf.TensorSpec([len(GATES)]),
            queries=tf.TensorSpec([2, self._whitening.width]),
            **dict.fromkeys(("kinds", "colours", "fits", "taught"), per_box),
        )
        return tf.map_fn(for_one, (readings, slots, places), fn_output_signature=specs, parallel_iterations=1)

    def _for_phrase(
        self, found: Found, size: Any, reading: Reading, logits: Any, is_offered: Any, vectors: Any, by_part: Any
    ) -> Evidence:
        """`logits` [NOUNS, M] are its nouns', `vectors` those of its gist and each word, and `by_part` the colours'."""
        rows, count = tf.where(is_offered), tf.size(is_offered, tf.int64)

        def spread(values: Any) -> Any:
            return tf.scatter_nd(rows, values, [count])

        scene = {name: part if name == "aspect" else tf.gather_nd(part, rows) for name, part in found.scene.items()}
        scene["affinity"] = tf.gather(scene["affinity"], rows[:, 0], axis=1)
        listened, spoken, queries = self._listen(scene, reading, vectors)
        heard = [spread(_floored(each)) for each in (*tf.unstack(pooled(listened.log_probs), 2), spoken)]
        similarities = spread(tf.matmul(scene["views"][:, 0], queries[:1], transpose_b=True)[:, 0])

        taught, is_taught = self._locator.taught.score_phrases(found.scene, reading.names)
        by_teaching = tf.where(logits > NEVER, taught - tf.math.log(1.001 - tf.exp(taught)), NEVER)
        logits = tf.where(is_taught[:, None] > 0, by_teaching, logits)
        program, colours = reading.program, _colours(by_part, reading)
        named, has_noun, kinds, masses = masses_of(found, reading, logits, is_offered, colours, heard[1])
        answer = executed(program, Scene(found.boxes, size, tf.ones_like(kinds), found.boxes[:, :0]), masses)

        # A landmark must be there unless the phrase denies it, or offers another.
        is_needed = (program.relations != NONE) & has_noun & ~program.are_links_negated & ~program.are("except")
        seen = tf.math.unsorted_segment_max(
            tf.where(is_needed, tf.reduce_max(named, axis=1), NEVER), program.clauses, NOUN_PHRASES
        )
        seen = tf.where(is_needed, tf.gather(seen, program.clauses), -NEVER)
        landmark, colours = tf.minimum(tf.reduce_min(seen), 0.0), colours[0]
        laid_out = self.layout.log_probs(
            reading.words, tf.gather_nd(found.boxes, rows), size, tf.gather_nd(kinds, rows)
        )
        terms = [
            *heard,
            similarities,
            tf.math.log(found.confidences + 1e-3),
            tf.math.log(kinds + 0.01),
            tf.math.log_sigmoid(colours[SUBJECT]),
            tf.math.log(answer.scores + 0.02),
            tf.math.log(answer.fits + 0.002),
            tf.cast(found.is_added, tf.float32),
            spread(_floored(laid_out)),
        ]
        cues = [
            1.0,
            *tf.unstack(tf.clip_by_value(tf.reduce_mean(listened.presence, axis=1), -6, 6) / 2, 2),
            tf.reduce_max(tf.boolean_mask(similarities, is_offered)) - 3,
            tf.where(has_noun[SUBJECT], tf.clip_by_value(tf.reduce_max(named[SUBJECT]), -6, 3), 0.0),
            tf.clip_by_value(landmark, -6, 0),
            tf.math.log(answer.match + 0.02),
        ]
        return Evidence(
            is_offered=is_offered,
            terms=tf.stack(terms, axis=1),
            cues=tf.stack(cues),
            gates=_gates(reading, seen),
            kinds=kinds,
            colours=colours[SUBJECT],
            fits=answer.fits,
            taught=taught[SUBJECT],
            queries=queries,
        )

    def _listen(self, scene: dict[str, Any], reading: Reading, vectors: Any) -> tuple[Any, Any, Any]:
        """The listeners on the whole phrase and on its clause, the speaker's log-probabilities [N], and queries."""
        whitening, length = self._whitening, tf.math.count_nonzero(reading.words != "", dtype=tf.int32)
        tokens = self._locator.lexicon.table.lookup(reading.words[:length])
        words = tf.where((tokens == UNKNOWN)[:, None], vectors[1 : 1 + length], whitening.token_vectors(tokens))
        in_clause = reading.in_clause[:length]
        order = tf.argsort(tf.cast(~in_clause, tf.int32), stable=True)
        clause = tf.gather(tf.where(in_clause, tokens, PAD), order)
        listened = self._locator.listen(scene, tf.stack([tokens, clause]), tf.stack([words, tf.gather(words, order)]))
        spoken = speaker_log_probs(self._locator.heads.speaker, scene, tokens[None])[0]
        focus = tf.reduce_mean(listened.focus[0], axis=0) * tf.cast(in_clause | (length <= LONG), tf.float32)
        focus = tf.reduce_sum(focus[:, None] * whitening.centre_texts(words), axis=0)
        return listened, spoken, tf.stack([whitening.centre_texts(vectors[0]), focus])


def _colours(by_part: Any, reading: Reading) -> Any:
    """[2, phrases, M]: the evidence for the colours that each noun phrase has, and for those that it lacks."""
    subject = tf.matmul(reading.colours[:, :1], by_part[reading.part], transpose_b=True)
    return tf.concat([subject, tf.matmul(reading.colours[:, 1:], by_part[0], transpose_b=True)], axis=1)


def _gates(reading: Reading, seen: Any) -> Any:
    """`seen` [phrases] are the log-odds that each landmark is there."""
    program, landmark_chance = reading.program, tf.sigmoid(tf.reduce_min(seen))
    has_landmark, has_noun = tf.reduce_any(program.relations != NONE), reading.nouns.text[SUBJECT] != ""
    is_strict = (program.are_superlative | program.are_orders_negated | (program.starts > 0))[
        SUBJECT
    ] | program.is_plural
    is_class = tf.reduce_any(tf.gather(reading.nouns.classes, [SUBJECT, WEARER]) > 0)
    gates = [
        *(True, has_landmark, tf.where(has_landmark, landmark_chance, 0.0), is_strict, reading.is_wordy),
        *(~has_noun, has_noun & ~is_class, 1 - reading.confidence, reading.words[LONG] != ""),
        tf.reduce_any(program.are("has", "holds")),
        tf.reduce_any(program.are_links_negated | program.are_orders_negated | program.are("except"))
        | tf.reduce_any(reading.is_excluded)
        | reading.is_denied
        | tf.reduce_any(reading.colours[1] > 0),
        (program.counts[SUBJECT] > 0) | (program.groups[SUBJECT] > 0),
        # The detector can be trusted that a class is absent, more than anything can that a wall or a shelf is.
        (tf.reduce_min(seen) < -NEVER) & tf.reduce_any(reading.nouns.classes[tf.argmin(seen)] > 0),
    ]
    return tf.stack([tf.cast(gate, tf.float32) for gate in gates])


def _floored(log_probs: Any) -> Any:
    return tf.maximum(log_probs - tf.reduce_max(log_probs), WORST)


def _distinct(values: Any) -> tuple[Any, Any]:
    distinct, places = tf.unique(tf.reshape(values, [-1]))
    return distinct, tf.reshape(places, tf.shape(values))
