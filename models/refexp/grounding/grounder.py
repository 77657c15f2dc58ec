"""Locating and describing in one photo. Scoring runs this on the feature cache, and an export traces it.

phrase -> reading -------------------+
                                     +-> executor -> fusion -> verdict
photo -> boxes -> evidence ----------+
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.graph_functions import after_zeros, for_each, pad_to, specs_of
from deixis.models.refexp.grounding.colours import shipped_colour_network
from deixis.models.refexp.grounding.context import in_context
from deixis.models.refexp.grounding.crops import in_the_running
from deixis.models.refexp.grounding.describer import Describer, Phrases
from deixis.models.refexp.grounding.evidence import EVIDENCE, Evidence, EvidenceExtractor, plain_evidence
from deixis.models.refexp.grounding.fusion import fused_scores, fusion_terms, match_terms
from deixis.models.refexp.grounding.geometry import Scene, scene_spec
from deixis.models.refexp.grounding.model import GroundingModel
from deixis.models.refexp.grounding.naming import Namer
from deixis.models.refexp.grounding.nouns import NounFinder
from deixis.models.refexp.grounding.resolving import Resolution, resolve
from deixis.models.refexp.grounding.settings import GroundingSettings
from deixis.models.refexp.grounding.unboxed import with_parts, with_unboxed
from deixis.models.refexp.grounding.verdicts import verdict
from deixis.models.refexp.grounding.view import Candidates, Perception
from deixis.models.refexp.language.labels import RELATIONS
from deixis.models.refexp.language.lexicon import ClassLexicon
from deixis.models.refexp.language.program import SUBJECT
from deixis.models.refexp.language.reading import OTHER_NOUNS, PhraseReader, Reading
from deixis.models.refexp.listeners.layout import shipped_layout_listener
from deixis.preprocessing.tokens import tokenize

_PLAINLY_FALSE = 0.1


class Weighed(NamedTuple):
    """T phrases among the M boxes of `scene`."""

    scene: Scene
    evidence: Evidence
    resolution: Resolution
    scores: Any
    match: Any
    terms: Any
    """`FusionTerms`, or an empty tuple in a model without listeners."""


class Added(NamedTuple):
    """E boxes that the open detector found for the phrases' subjects."""

    boxes: Any
    labels: Any
    confidences: Any


class Grounder:
    """An export must keep `layers` and `tables`."""

    def __init__(self, model: GroundingModel, settings: GroundingSettings) -> None:
        self.model, self._settings, heads = model, settings, model.heads
        self.added_per_phrase = OTHER_NOUNS * settings.boxes_per_noun  # For "cups, bowls and plates".
        lexicon, heard = ClassLexicon(model.classes, model.is_trained), heads and heads.listeners and heads.whitening
        self.reader = PhraseReader(lexicon, heads.taught if heads else None, heard.words if heard else ())
        self.finder = NounFinder(model, heads, settings.boxes_per_noun) if heads else None
        self._extractor = EvidenceExtractor(model, heads, self.finder) if heads and self.finder else None
        self.namer, self._describer = Namer(model, lexicon, self.finder, settings.choice), Describer()
        self.layers, self.tables = [*self.reader.layers, shipped_colour_network()], [*self.reader.tables]
        if heads:
            self.layers.append(heads.whitening)
            self.tables += [heads.vocabulary.table, heads.taught.table]
        if model.listeners:
            self.layers += [*model.listeners.layers, *shipped_layout_listener().layers]
            self.tables += shipped_layout_listener().tables
        self._scene = scene_spec(len(model.classes))
        self._in_context = tf.function(lambda scene: in_context(scene, model.parts), [self._scene], autograph=False)

    def locate(
        self,
        view: Perception,
        candidates: Candidates,
        texts: Any,
        may_add: Any,
        read: Callable[[Any], Reading] | None = None,
    ) -> tuple[dict[str, Any], Added]:
        """The outputs of `locate` for raw `texts` [T], over the candidates and then any boxes that it added.

        It `may_add` where the candidates are the detector's. A text without a word gets zeros.
        `read` stands in for the reader's, as one that remembers does.
        """
        count, has_words = tf.size(candidates.confidences), tokenize(texts).row_lengths() > 0
        worded = tf.boolean_mask(texts, has_words)

        def answer() -> tuple[dict[str, Any], Added]:
            readings = (read or self.reader.read)(worded)
            weighed = self.weigh(view, candidates, readings, may_add, self.model.trusts_detector)
            scene, evidence, resolution, scores, match, _ = weighed
            outputs = self._verdicts(readings, evidence, resolution, scores, match, scene, view.outline()[1])
            # Boxes that served only as landmarks are no part of the answer.
            is_kept = tf.reduce_any(evidence.is_offered, axis=0)
            by_box = {
                name: tf.boolean_mask(part, is_kept, axis=1) for name, part in outputs.items() if part.shape.rank == 2
            }
            labelled = _labelled(readings, weighed, outputs["match"])
            return outputs | by_box, Added(*(tf.boolean_mask(each, is_kept)[count:] for each in labelled))

        specs = specs_of(self._verdicts)
        empty = {name: tf.zeros([0, count][: len(spec.shape)], spec.dtype) for name, spec in specs.items()}
        nothing = Added(tf.zeros([0, 4]), tf.zeros([0], tf.string), tf.zeros([0]))
        outputs, added = tf.cond(tf.size(worded) > 0, answer, lambda: (empty, nothing))
        # Gathered, since there may be no box at all, and TensorFlow won't scatter into an empty tensor.
        rows = tf.where(has_words, tf.cumsum(tf.cast(has_words, tf.int32)), 0)
        return {name: tf.gather(after_zeros(part), rows) for name, part in outputs.items()}, added

    def weigh(
        self, view: Perception, candidates: Candidates, readings: Reading, may_add: Any, trusts_detector: bool
    ) -> Weighed:
        """Gathers evidence and scores the boxes. A network runs only if some phrase has a word that needs it."""
        scene = self.scene(view, with_parts(view, candidates, self.model.parts, may_add))
        is_offered = tf.range(tf.size(scene.presence)) < tf.size(candidates.confidences)
        needs_encoder = tf.reduce_any(readings.nouns.is_open, 1) | tf.reduce_any(readings.attributes.bare != "", 1)
        has_other_link = tf.reduce_any(readings.program.relations == RELATIONS.index("other"), axis=1)
        is_fused = needs_encoder | readings.is_wordy | has_other_link | (not trusts_detector)
        is_fused &= self.model.listeners is not None

        def plainly() -> Weighed:
            return self._scored(scene, readings, plain_evidence(view, scene, readings, is_offered))

        if not (extractor := self._extractor):
            return plainly()

        def by_looking() -> Weighed:
            wider, evidence, queries = extractor.first_look(view, scene, readings, is_offered, is_fused, may_add)
            first = self._scored(wider, readings, evidence)
            if not self._settings.crops:
                return first
            running = in_the_running(readings, evidence, first.resolution.kinds, first.scores, self._settings.crops)
            look = partial(extractor.closer_look, view, wider, readings, evidence, queries, running)
            return tf.cond(tf.reduce_any(running > 0), lambda: self._scored(wider, readings, look()), lambda: first)

        return tf.cond(tf.reduce_any(needs_encoder | is_fused), by_looking, plainly)

    def describe(self, view: Perception, candidates: Candidates, nouns: Any, targets: Any, just_one: Any) -> Phrases:
        """`Describer.phrases` for the first `targets` boxes. `nouns` [N] are the user's, or empty strings.

        Objects that the detector sees and the candidates lack are rivals too, so that a phrase is true of the photo.
        """
        count = tf.size(nouns)
        if self.model.detector_classes:
            candidates = with_unboxed(view, candidates, self.model.parts)
        scene = self.scene(view, candidates)
        nouns = pad_to(nouns, tf.size(scene.presence))
        unboxed = pad_to(tf.pad(candidates.confidences[count:], [[count, 0]]), tf.size(nouns))
        known = self.namer.knowledge(view, scene, nouns, unboxed, targets)
        said = self._describer.phrases(scene.boxes, scene.size, known, targets, just_one)
        return said._replace(scores=said.scores[..., :count])

    def scene(self, view: Perception, candidates: Candidates) -> Scene:
        """Every step needs a box, so where there is none the whole photo stands in, as a thing that isn't there."""
        boxes, presence, class_probs = candidates
        if self.model.is_trained:  # Its confidence includes the chance that the likeliest class is right.
            presence = tf.minimum(presence / tf.reduce_max(class_probs, axis=1), 1.0)
        count = len(self.model.classes)
        class_probs = tf.ensure_shape(tf.pad(class_probs, [[0, 0], [0, count - class_probs.shape[1]]]), [None, count])
        whole = tf.pad(view.outline()[0], [[2, 0]])[None]
        scene = Scene(boxes, whole[0, 2:], presence, class_probs)
        return self._in_context(scene.joined(whole[: tf.cast(tf.size(presence) == 0, tf.int32)], 0.0))

    # Each of these takes seconds to trace, so that is done once, and only when it is first needed.
    @cached_property
    def _resolve(self) -> Any:
        rows = [specs_of(self.reader.read), EVIDENCE]
        return for_each(partial(resolve, self.model.parts), rows, [self._scene])

    @cached_property
    def _terms(self) -> Any:
        return for_each(fusion_terms, [specs_of(self.reader.read), EVIDENCE, specs_of(self._resolve)], [self._scene])

    @cached_property
    def _verdicts(self) -> Any:
        rows = [
            specs_of(self.reader.read),
            EVIDENCE,
            specs_of(self._resolve),
            *map(tf.TensorSpec, ([None] * 2, [None])),
        ]
        shared = [self._scene, tf.TensorSpec([], tf.bool)]
        return for_each(partial(verdict, self._settings.margin), rows, shared)

    def _scored(self, scene: Scene, readings: Reading, evidence: Evidence) -> Weighed:
        resolution = self._resolve(readings, evidence, scene)
        scores, fits, match = resolution.answer
        # The executor allows for a slip about a landmark. That must not outrank a box of which the phrase is true.
        is_outranked = (fits < _PLAINLY_FALSE) & (tf.reduce_max(fits, axis=1, keepdims=True) >= 0.5)
        scores = tf.where(evidence.is_offered, scores * tf.where(is_outranked, 1e-3, 1.0), 0.0)
        scores = tf.math.divide_no_nan(scores, tf.reduce_sum(scores, axis=1, keepdims=True))
        if not (self.model.heads and self.model.listeners):
            return Weighed(scene, evidence, resolution, scores, match, ())
        terms, weights = self._terms(readings, evidence, resolution, scene), self.model.heads.weights
        scores = tf.where(evidence.is_fused[:, None], fused_scores(readings, evidence, terms, weights.boxes), scores)
        fused = tf.ones_like(match)
        if weights.match:
            fused = tf.sigmoid(tf.reduce_sum(match_terms(evidence, terms, scores) * weights.match, axis=1))
        return Weighed(scene, evidence, resolution, scores, tf.where(evidence.is_fused, fused, match), terms)


def _labelled(readings: Reading, weighed: Weighed, match: Any) -> Added:
    """Every box, with the noun of the phrase that is likeliest to mean a thing of its kind."""
    chances = tf.where(weighed.evidence.is_offered, weighed.resolution.kinds[:, SUBJECT] * match[:, None], -1.0)
    labels = tf.gather(readings.nouns.texts[:, SUBJECT], tf.argmax(chances, axis=0))
    return Added(weighed.scene.boxes, labels, tf.reduce_max(chances, axis=0))
