"""The answers of a model that knows the user's classes, with the pragmatic heads if it learnt from sentences too."""

from typing import Any

from deixis.models.refexp.rivals import with_rivals
from deixis.models.refexp.symbolic.describer import Phrases
from deixis.models.refexp.symbolic.locator import ClassLocator
from deixis.preprocessing.cropping import whole_box
from deixis.serving.export.refexp import Answerer, Candidates


class ClassAnswerer:
    def __init__(self, locator: ClassLocator, learnt: Answerer | None, margin: float) -> None:
        self._locator, self._learnt, self._margin = locator, learnt, margin
        self.layers = [*locator.grounder.layers, *(learnt.layers if learnt else [])]
        self.tables = [*locator.grounder.tables, *(learnt.tables if learnt else [])]

    def rank(self, photo: Any, candidates: Candidates, texts: Any) -> dict[str, Any]:
        listened = self._learnt.rank(photo, candidates, texts) if self._learnt else None
        ranked = self._locator.rank(whole_box(photo)[0, 2:], *candidates, texts, listened)
        outputs = with_rivals(ranked["scores"], candidates.boxes, self._margin)
        outputs["rivals"] &= ~ranked["is_plural"][:, None]  # Several boxes are then the answer, not a doubt.
        outputs |= {name: listened[name] for name in ("is_cut", "is_foreign") if listened and name in listened}
        return outputs | {name: ranked[name] for name in ("match", "fits", "unknown_words")}

    def describe(self, photo: Any, candidates: Candidates, targets: Any) -> dict[str, Any]:
        if self._learnt and not self._locator.has_nouns:
            return self._learnt.describe(photo, candidates, targets)
        size = whole_box(photo)[0, 2:]
        return self._locator.grounder.describe(candidates.boxes, size, candidates.class_probs, targets)

    def phrases(self, photo: Any, candidates: Candidates, nouns: Any, targets: Any) -> Phrases:
        if self._learnt and not self._locator.has_nouns:
            return self._learnt.phrases(photo, candidates, nouns, targets)
        grounder, size = self._locator.grounder, whole_box(photo)[0, 2:]
        known = grounder.knowledge(candidates.class_probs)
        return grounder.describer.phrases(candidates.boxes, size, known, nouns, targets)
