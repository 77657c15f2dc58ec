"""A compositional model's answers about one photo."""

from typing import Any

import tensorflow as tf

from deixis.models.detectors.owl_vit import OwlVit
from deixis.models.refexp.compositional.describer import Observer
from deixis.models.refexp.compositional.grounder import Added, Grounder
from deixis.models.refexp.compositional.reading import OTHER_NOUNS
from deixis.models.refexp.compositional.weights import Composition
from deixis.models.refexp.pragmatic.settings import ChoiceSettings
from deixis.models.refexp.symbolic.describer import Describer, Phrases
from deixis.models.refexp.symbolic.knowledge import Knowledge, knowing
from deixis.preprocessing.cropping import PHOTO, whole_box
from deixis.preprocessing.tokens import tokenize
from deixis.serving.export.memo import Memos
from deixis.serving.export.pragmatic import PragmaticAnswerer
from deixis.serving.export.refexp import Candidates

_CANDIDATES = Candidates(tf.TensorSpec([None, 4]), tf.TensorSpec([None]), tf.TensorSpec([None, None]))


class CompositionalAnswerer:
    def __init__(
        self,
        weights: Composition,
        learnt: PragmaticAnswerer,
        open_detector: OwlVit | None,
        per_noun: int,
        choice: ChoiceSettings,
        margin: float,
    ) -> None:
        self._learnt, self._describer, memos = learnt, Describer(), Memos()
        self._proposals = memos.of(open_detector.encode, [PHOTO]) if open_detector else None
        seek = open_detector.embed if open_detector else None
        self._grounder = Grounder(weights, learnt.locator, learnt.encoder.embed_texts, seek, per_noun, margin)
        self._observer, reader = Observer(self._grounder, choice), self._grounder.reader
        layout = self._grounder.witness.layout
        self.added_per_phrase = OTHER_NOUNS * self._grounder.finder.per_noun  # For "cups, bowls and plates".
        self.layers = [*learnt.layers, *reader.layers, *layout.layers, *(open_detector.layers if open_detector else [])]
        self.tables = [
            *learnt.tables,
            *reader.tables,
            *layout.tables,
            *memos.tables,
            *(open_detector.tables if open_detector else []),
        ]
        # Traced once each, and shared by the signatures.
        specs = [PHOTO, _CANDIDATES, tf.TensorSpec([None], tf.string)]
        self._answer = tf.function(self._answer_texts, [*specs, tf.TensorSpec([], tf.bool)], autograph=False)
        self._know = tf.function(self._knowledge, [*specs, tf.TensorSpec([], tf.int32)], autograph=False)

    def rank(self, photo: Any, candidates: Candidates, texts: Any) -> dict[str, Any]:
        return self._answer(photo, candidates, texts, False)[0]

    def search(self, photo: Any, candidates: Candidates, texts: Any) -> tuple[dict[str, Any], Added]:
        return self._answer(photo, candidates, texts, True)

    def describe(self, photo: Any, candidates: Candidates, targets: Any) -> dict[str, Any]:
        if not self._grounder.weights.names_boxes:
            return self._learnt.describe(photo, candidates, targets)
        known = self._know(photo, candidates, tf.fill(tf.shape(candidates.confidences), ""), targets)
        said = self._describer.describe(candidates.boxes, whole_box(photo)[0, 2:], known, targets)
        return {"texts": said.texts, "log_probs": said.log_probs, "clarity": said.clarity, "checks": said.scores}

    def phrases(self, photo: Any, candidates: Candidates, nouns: Any, targets: Any) -> Phrases:
        known = self._know(photo, candidates, nouns, targets)
        return self._describer.phrases(candidates.boxes, whole_box(photo)[0, 2:], known, nouns, targets)

    def _knowledge(self, photo: Any, candidates: Candidates, nouns: Any, targets: Any) -> Knowledge:
        def observe() -> Knowledge:
            scene = self._learnt.scene(photo, candidates.boxes)
            return self._observer.knowledge(scene, candidates.confidences, candidates.class_probs, nouns, targets)

        return tf.cond(targets > 0, observe, lambda: knowing(tf.size(candidates.confidences)))

    def _answer_texts(self, photo: Any, candidates: Candidates, texts: Any, may_add: Any) -> tuple[Any, Added]:
        has_words, count = tokenize(texts).row_lengths() > 0, tf.size(candidates.confidences)
        view = _GraphView(photo, candidates, self._learnt, self._proposals)

        worded = tf.boolean_mask(texts, has_words)
        nothing = Added(tf.zeros([0, 4]), tf.zeros([0], tf.string), tf.zeros([0]))

        def answer() -> tuple[Any, Added]:
            said, added = tf.cond(
                (count > 0) | (may_add & (self._proposals is not None)),
                lambda: self._grounder.rank(view, worded, may_add),
                lambda: (self._grounder.without_boxes(worded), nothing),
            )
            # Gathered, since there may be no box at all, and TensorFlow won't scatter into an empty tensor.
            blank = self._grounder.silence(1, count + tf.size(added.labels))
            rows = tf.where(has_words, tf.cumsum(tf.cast(has_words, tf.int32)), 0)
            return {name: tf.gather(tf.concat([blank[name], part], 0), rows) for name, part in said.items()}, added

        return tf.cond(
            tf.reduce_any(has_words), answer, lambda: (self._grounder.silence(tf.size(texts), count), nothing)
        )


class _GraphView:
    def __init__(self, photo: Any, candidates: Candidates, learnt: PragmaticAnswerer, proposals: Any) -> None:
        self._photo, self._learnt, self._proposals = photo, learnt, proposals
        self.size = whole_box(photo)[0, 2:]
        self.boxes, self.confidences, self.class_probs = candidates

    def features(self, boxes: Any) -> Any:
        return self._learnt.features(self._photo, boxes)

    def crops(self, boxes: Any) -> Any:
        return self._learnt.crops(self._photo, boxes)

    def proposals(self) -> dict[str, Any]:
        return self._proposals(self._photo)
