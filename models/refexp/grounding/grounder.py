"""Locating and describing in one photo. Scoring runs this on the feature cache, and an export traces it.

phrase -> reading -------------------+
                                     +-> executor -> fusion -> verdict
photo -> boxes -> evidence ----------+
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.data.dataset import HIT_IOU
from deixis.models.graph_functions import after_zeros, for_each, specs_of
from deixis.models.refexp.grounding.belonging import are_parts
from deixis.models.refexp.grounding.colours import shipped_colour_network
from deixis.models.refexp.grounding.context import in_context
from deixis.models.refexp.grounding.describer import Describer, Phrases
from deixis.models.refexp.grounding.evidence import EVIDENCE, Evidence, EvidenceExtractor, by_pixels
from deixis.models.refexp.grounding.fusion import fused_scores, fusion_terms, match_terms
from deixis.models.refexp.grounding.geometry import Scene, scene_spec
from deixis.models.refexp.grounding.model import GroundingModel
from deixis.models.refexp.grounding.naming import Namer
from deixis.models.refexp.grounding.nouns import NounFinder
from deixis.models.refexp.grounding.resolving import SAME_OBJECT, Resolution, resolve
from deixis.models.refexp.grounding.settings import CropSettings, GroundingSettings
from deixis.models.refexp.grounding.verdicts import verdict
from deixis.models.refexp.grounding.view import Candidates, View
from deixis.models.refexp.language.labels import RELATIONS
from deixis.models.refexp.language.lexicon import ClassLexicon
from deixis.models.refexp.language.program import SUBJECT
from deixis.models.refexp.language.reading import OTHER_NOUNS, PhraseReader, Reading
from deixis.models.refexp.listeners.layout import shipped_layout_listener
from deixis.preprocessing.blankness import is_grey
from deixis.preprocessing.cropping import overlaps, whole_box
from deixis.preprocessing.tokens import tokenize

MOST_JUDGED = 16
"""Boxes whose looks are judged on a crop, for one phrase. Any others' are judged on the photo's one pass."""
LEAST_RIVAL = 0.15
"""The confidence from which an object that has no box is a rival in describing. A detector that learnt from such
data was taught that some of its objects are background, so it is less sure of them than of others."""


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
        self.layers = [*self.reader.layers, shipped_colour_network()]
        self.tables = [*self.reader.tables, *([heads.vocabulary.table, heads.taught.table] if heads else [])]
        if model.listeners:
            self.layers += [*model.listeners.layers, *shipped_layout_listener().layers]
            self.tables += shipped_layout_listener().tables
        self._scene = scene_spec(len(model.classes))
        self._in_context = tf.function(lambda scene: in_context(scene, model.parts), [self._scene], autograph=False)

    def locate(self, view: View, candidates: Candidates, texts: Any, may_add: Any) -> tuple[dict[str, Any], Added]:
        """The outputs of `locate` for raw `texts` [T], over the candidates and then any boxes that it added.

        It `may_add` where the candidates are the detector's. A text without a word gets zeros.
        """
        count, has_words = tf.size(candidates.confidences), tokenize(texts).row_lengths() > 0
        worded = tf.boolean_mask(texts, has_words)

        def answer() -> tuple[dict[str, Any], Added]:
            readings = self.reader.read(worded)
            weighed = self.weigh(view, candidates, readings, may_add, self.model.trusts_detector)
            scene, evidence, resolution, scores, match, _ = weighed
            outputs = self._verdicts(readings, evidence, resolution, scores, match, scene, is_grey(view.pixels))
            is_kept = tf.reduce_any(evidence.is_offered, axis=0)
            chances = tf.where(evidence.is_offered, resolution.kinds[:, SUBJECT] * outputs["match"][:, None], -1.0)
            labels = tf.gather(readings.nouns.texts[:, SUBJECT], tf.argmax(chances, axis=0))
            added = (
                tf.boolean_mask(each, is_kept)[count:] for each in (scene.boxes, labels, tf.reduce_max(chances, 0))
            )
            by_box = {name: part for name, part in outputs.items() if len(part.shape) == 2}
            return outputs | {name: tf.boolean_mask(by_box[name], is_kept, axis=1) for name in by_box}, Added(*added)

        specs = specs_of(self._verdicts)
        empty = {name: tf.zeros([0, count][: len(spec.shape)], spec.dtype) for name, spec in specs.items()}
        nothing = Added(tf.zeros([0, 4]), tf.zeros([0], tf.string), tf.zeros([0]))
        outputs, added = tf.cond(tf.size(worded) > 0, answer, lambda: (empty, nothing))
        # Gathered, since there may be no box at all, and TensorFlow won't scatter into an empty tensor.
        rows = tf.where(has_words, tf.cumsum(tf.cast(has_words, tf.int32)), 0)
        return {name: tf.gather(after_zeros(part), rows) for name, part in outputs.items()}, added

    def weigh(
        self, view: View, candidates: Candidates, readings: Reading, may_add: Any, trusts_detector: bool
    ) -> Weighed:
        """Gathers evidence and scores the boxes. A network runs only if some phrase has a word that needs it."""
        scene = self.scene(view, self._with_parts(view, candidates, may_add))
        is_offered = tf.range(tf.size(scene.presence)) < tf.size(candidates.confidences)
        needs_encoder = tf.reduce_any(readings.nouns.is_open, 1) | tf.reduce_any(readings.attributes.bare != "", 1)
        has_other_link = tf.reduce_any(readings.program.relations == RELATIONS.index("other"), axis=1)
        is_fused = needs_encoder | readings.is_wordy | has_other_link | (not trusts_detector)
        is_fused &= self.model.listeners is not None

        def plainly() -> Weighed:
            return self._scored(scene, readings, by_pixels(view, scene, readings, is_offered))

        if not (extractor := self._extractor):
            return plainly()

        def by_looking() -> Weighed:
            wider, evidence, queries = extractor.first_look(view, scene, readings, is_offered, is_fused, may_add)
            first = self._scored(wider, readings, evidence)
            if not self._settings.crops:
                return first
            running = _in_the_running(readings, first, self._settings.crops)
            look = partial(extractor.closer_look, view, wider, readings, evidence, queries, running)
            return tf.cond(tf.reduce_any(running > 0), lambda: self._scored(wider, readings, look()), lambda: first)

        return tf.cond(tf.reduce_any(needs_encoder | is_fused), by_looking, plainly)

    def describe(self, view: View, candidates: Candidates, nouns: Any, targets: Any, just_one: Any) -> Phrases:
        """`Describer.phrases` for the first `targets` boxes. `nouns` [N] are the user's, or empty strings.

        Objects that the detector sees and the candidates lack are rivals too, so that a phrase is true of the photo.
        """
        count = tf.size(nouns)
        if self.model.detector_classes:
            candidates = _with_unboxed(candidates, view.detections(), lambda found: found.confidences >= LEAST_RIVAL)
        scene = self.scene(view, candidates)
        spare = tf.size(scene.presence) - count
        unboxed = tf.pad(candidates.confidences[count:], [[count, tf.size(scene.presence) - tf.size(candidates[1])]])
        known = self.namer.knowledge(view, scene, tf.pad(nouns, [[0, spare]], constant_values=""), unboxed, targets)
        said = self._describer.phrases(scene.boxes, scene.size, known, targets, just_one)
        return said._replace(scores=said.scores[..., :count])

    def scene(self, view: View, candidates: Candidates) -> Scene:
        """Every step needs a box, so where there is none the whole photo stands in, as a thing that isn't there."""
        boxes, presence, class_probs = candidates
        if self.model.is_trained:  # Its confidence includes the chance that the likeliest class is right.
            presence = tf.minimum(presence / tf.reduce_max(class_probs, axis=1), 1.0)
        count = len(self.model.classes)
        class_probs = tf.ensure_shape(tf.pad(class_probs, [[0, 0], [0, count - class_probs.shape[1]]]), [None, count])
        whole = whole_box(view.pixels)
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

    def _with_parts(self, view: View, candidates: Candidates, are_detected: Any) -> Candidates:
        """Given only people's boxes, "without a helmet" would be true of all. So the detector's parts join them."""
        if not self.model.parts:
            return candidates

        def is_part(some: Candidates) -> Any:
            return are_parts(some.class_probs, self.model.parts) & (some.confidences >= LEAST_RIVAL)

        lacks_parts = ~tf.convert_to_tensor(are_detected) & ~tf.reduce_any(is_part(candidates))
        return tf.cond(lacks_parts, lambda: _with_unboxed(candidates, view.detections(), is_part), lambda: candidates)

    def _scored(self, scene: Scene, readings: Reading, evidence: Evidence) -> Weighed:
        resolution = self._resolve(readings, evidence, scene)
        scores, _, match = resolution.answer
        scores = tf.where(evidence.is_offered, scores, 0.0)
        scores = tf.math.divide_no_nan(scores, tf.reduce_sum(scores, axis=1, keepdims=True))
        if not (self.model.heads and self.model.listeners):
            return Weighed(scene, evidence, resolution, scores, match, ())
        terms, weights = self._terms(readings, evidence, resolution, scene), self.model.heads.weights
        scores = tf.where(evidence.is_fused[:, None], fused_scores(readings, evidence, terms, weights.boxes), scores)
        fused = tf.ones_like(match)
        if weights.match:
            fused = tf.sigmoid(tf.reduce_sum(match_terms(evidence, terms, scores) * weights.match, axis=1))
        return Weighed(scene, evidence, resolution, scores, tf.where(evidence.is_fused, fused, match), terms)


def _in_the_running(readings: Reading, first: Weighed, crops: CropSettings) -> Any:
    """[T, M]: above 0 for the few boxes whose crops can change each answer. A crop costs as much as a whole photo."""
    evidence, nouns, has_looks = first.evidence, readings.nouns, readings.attributes.bare != ""
    # A fused phrase for one thing is down to its best boxes, unless it says no more than a class and its place.
    is_down_to_few = evidence.is_fused & ~readings.program.is_plural
    is_vague = readings.is_wordy | nouns.is_open[:, SUBJECT] | (nouns.texts[:, SUBJECT] == "")
    is_vague |= tf.reduce_any(readings.attributes.colours[:, 0, SUBJECT], axis=1) | (readings.confidence < 0.5)
    leading = tf.where((is_down_to_few & is_vague)[:, None] & (first.scores >= crops.min_score), first.scores, 0.0)
    has_choice = tf.math.count_nonzero(leading, axis=1) > 1
    leading = tf.where((has_choice | has_looks[:, SUBJECT])[:, None], leading, 0.0)

    is_judged = has_looks & ~(is_down_to_few[:, None] & (tf.range(has_looks.shape[1]) == SUBJECT))
    possible = first.resolution.kinds * evidence.colours
    possible = tf.where(is_judged[..., None] & (possible >= LEAST_RIVAL), possible * (1 + evidence.looks) / 2, 0.0)
    return tf.maximum(_best(leading, crops.max_boxes), _best(tf.reduce_max(possible, axis=1), MOST_JUDGED))


def _best(rows: Any, count: int) -> Any:
    """With 0 for all but each row's highest."""
    return tf.where(tf.argsort(tf.argsort(-rows, axis=1, stable=True), axis=1) < count, rows, 0.0)


def _with_unboxed(given: Candidates, found: Candidates, is_wanted: Callable[[Candidates], Any]) -> Candidates:
    """The given boxes, and then those of the wanted detections that are of other objects."""
    starts = tf.maximum(found.boxes[:, None, :2], given.boxes[:, :2])
    ends = tf.minimum((found.boxes[:, :2] + found.boxes[:, 2:])[:, None], given.boxes[:, :2] + given.boxes[:, 2:])
    inside = tf.reduce_prod(tf.nn.relu(ends - starts) / found.boxes[:, None, 2:], axis=2)
    is_alike = tf.argmax(found.class_probs, axis=1)[:, None] == tf.argmax(given.class_probs, axis=1)
    is_same = (overlaps(found.boxes, given.boxes) >= HIT_IOU) | (is_alike & (inside > SAME_OBJECT))
    is_new = is_wanted(found) & ~tf.reduce_any(is_same, axis=1)
    return Candidates(*(tf.concat([a, tf.boolean_mask(b, is_new)], axis=0) for a, b in zip(given, found, strict=True)))
