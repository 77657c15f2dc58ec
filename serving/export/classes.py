"""The answers of a model that knows the user's classes, with the pragmatic heads if it learnt from sentences too."""

from typing import Any

import tensorflow as tf

from deixis.models.refexp.symbolic.describer import Phrases
from deixis.models.refexp.symbolic.geometry import Scene
from deixis.models.refexp.symbolic.locator import ClassLocator, verdicts
from deixis.preprocessing.cropping import whole_box
from deixis.serving.export.refexp import Answerer, Candidates, searcher_of


class ClassAnswerer:
    def __init__(self, locator: ClassLocator, learnt: Answerer | None, margin: float) -> None:
        self._locator, self._learnt, self._margin = locator, learnt, margin
        self.layers = [*locator.grounder.layers, *(learnt.layers if learnt else [])]
        self.tables = [*locator.grounder.tables, *(learnt.tables if learnt else [])]
        self._searcher = searcher_of(learnt)
        self.added_per_phrase = self._searcher.added_per_phrase if self._searcher else 0

    def rank(self, photo: Any, candidates: Candidates, texts: Any) -> dict[str, Any]:
        listened = self._learnt.rank(photo, candidates, texts) if self._learnt else None
        return self._outputs(photo, candidates, texts, listened, candidates.boxes)

    def search(self, photo: Any, candidates: Candidates, texts: Any) -> tuple[dict[str, Any], Any]:
        assert self._searcher is not None
        listened, added = self._searcher.search(photo, candidates, texts)
        return self._outputs(photo, candidates, texts, listened, tf.concat([candidates.boxes, added.boxes], 0)), added

    def _outputs(
        self, photo: Any, candidates: Candidates, texts: Any, listened: dict[str, Any] | None, boxes: Any
    ) -> dict[str, Any]:
        ranked = self._locator.rank(whole_box(photo)[0, 2:], *candidates, texts, listened)
        return verdicts(ranked, listened, boxes, self._margin)

    def describe(self, photo: Any, candidates: Candidates, targets: Any) -> dict[str, Any]:
        if self._learnt and not self._locator.has_nouns:
            return self._learnt.describe(photo, candidates, targets)
        size = whole_box(photo)[0, 2:]
        return self._locator.grounder.describe(candidates.boxes, size, candidates.class_probs, targets)

    def phrases(self, photo: Any, candidates: Candidates, nouns: Any, targets: Any) -> Phrases:
        if self._learnt and not self._locator.has_nouns:
            return self._learnt.phrases(photo, candidates, nouns, targets)
        grounder, size = self._locator.grounder, whole_box(photo)[0, 2:]
        known = grounder.knowledge(
            Scene(candidates.boxes, size, tf.ones_like(candidates.confidences), candidates.class_probs)
        )
        return grounder.describer.phrases(candidates.boxes, size, known, nouns, targets)
