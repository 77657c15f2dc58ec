"""The symbolic grounder on a trained detector's boxes, in a product of experts with learnt listeners if there are any.

Scoring runs this on records, and the exported graph traces it.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.core.files import read_stored, write_stored
from deixis.data.class_names import UNNAMED, ClassName
from deixis.data.dataset import Box
from deixis.data.records import Record, boxes_of
from deixis.models.refexp.compositional.finder import SEEN
from deixis.models.refexp.compositional.readers import CompositionalReaders
from deixis.models.refexp.pragmatic.readers import PragmaticReaders
from deixis.models.refexp.rivals import with_rivals, with_sets
from deixis.models.refexp.symbolic.grounder import SymbolicGrounder
from deixis.models.refexp.symbolic.parts import Part

_LEAST = 1e-4
"""Added to each expert's scores, so that neither can rule a box out alone."""
_LEAST_FIT = 0.25
"""Of the best fit, for a rival."""


@dataclass(frozen=True)
class Experts:
    """The exponents of the grounder's and of the listeners' scores."""

    understood: Sequence[float] = (1.0, 0.1)
    """For a phrase whose every word the classes can tell."""
    others: Sequence[float] = (0.3, 0.9)
    added: float = -1.0
    """The log-odds against the detector's boxes that one of the open detector's starts with."""

    def write(self, folder: Path) -> None:
        write_stored(folder / "experts.json", asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Experts":
        return cls(**read_stored(folder / "experts.json"))


class ClassLocator:
    def __init__(self, names: Sequence[ClassName], parts: Sequence[Part] = (), experts: Experts | None = None) -> None:
        self.grounder = SymbolicGrounder(names, parts)
        self.has_nouns = any(name.label != UNNAMED for name in names)
        self._experts = experts or Experts()

    def rank(
        self, size: Any, boxes: Any, confidences: Any, class_probs: Any, texts: Any, listened: dict[str, Any] | None
    ) -> dict[str, Any]:
        """As `SymbolicGrounder.rank`. `listened` has the listeners' `scores` [T, M], and `match` [T] if they can tell.

        Its boxes after the first N are the open detector's. With it, the outputs are over all M, and `terms`
        [T, M, 3] are what `Experts` weighs among the boxes that each phrase `is_offered`.
        """
        # A detection's confidence includes the chance that its likeliest class is right.
        presence = tf.minimum(confidences / tf.reduce_max(class_probs, axis=1), 1.0)
        parsed = self.grounder.rank(boxes, size, presence, class_probs, texts)
        if listened is None:
            return parsed
        heard, count = listened["scores"], tf.size(presence)
        is_added, padding = tf.range(tf.shape(heard)[1]) >= count, [[0, 0], [0, tf.shape(heard)[1] - count]]
        # The open detector has a say on a class only where the class's own detector sees none.
        is_missed = (_most(parsed["subject"] * presence) < SEEN) & (_most(heard[:, count:]) > _most(heard[:, :count]))
        is_by_classes = parsed["is_understood"] & ~is_missed
        is_offered = ~is_added | ((heard > 0) & ~is_by_classes[:, None])
        unexplained = (1 - parsed["match"]) * _most(parsed["scores"])
        ruled = tf.where(is_added, unexplained[:, None], tf.pad(parsed["scores"], padding))
        logs = (tf.math.log(each + _LEAST) for each in (ruled, heard))
        terms, experts = tf.stack([*logs, tf.where(is_added, 1.0, 0 * heard)], axis=-1), self._experts
        weights = tf.where(is_by_classes[:, None], [[*experts.understood, 0.0]], [[*experts.others, experts.added]])
        has_words = tf.reduce_any(heard > 0, axis=1, keepdims=True)
        scores = tf.nn.softmax(tf.where(is_offered, tf.reduce_sum(terms * weights[:, None], axis=-1), -1e9))
        scores = tf.where(has_words & is_offered, scores, 0.0)
        match = tf.where(is_by_classes, parsed["match"], listened.get("match", tf.cast(has_words[:, 0], tf.float32)))
        learnt_fits = scores * match[:, None]
        if "fits" in listened:
            learnt_fits = tf.where(parsed["is_plural"][:, None], listened["fits"], learnt_fits)
        # Listeners without composition take any word, and have no program to show.
        read = {"reading": tf.zeros_like(texts), "unknown_words": tf.zeros_like(texts), "is_understood": True}
        read = {name: tf.where(is_by_classes, parsed[name], listened.get(name, usual)) for name, usual in read.items()}
        return read | {
            "scores": scores,
            "terms": terms,
            "match": match,
            "fits": tf.where(is_by_classes[:, None], tf.pad(parsed["fits"], padding), learnt_fits),
            "is_offered": is_offered,
            "is_by_classes": is_by_classes,
            "is_plural": parsed["is_plural"],
            "said_count": parsed["said_count"],
        }


def verdicts(ranked: dict[str, Any], listened: dict[str, Any] | None, boxes: Any, margin: float) -> dict[str, Any]:
    """The outputs of `locate`, from those of `ClassLocator.rank` and what that was given."""
    outputs = with_rivals(ranked["scores"], boxes, margin)
    # A box that the phrase is plainly false of is no rival, however it ranks.
    is_possible = ranked["fits"] >= _LEAST_FIT * tf.reduce_max(ranked["fits"], axis=1, keepdims=True)
    outputs["rivals"] &= is_possible | ~ranked.get("is_by_classes", ranked["is_understood"])[:, None]
    if listened and "fits" in listened:
        # Composition knows which boxes are of the subject's kind, but its rivals are those of its own best box.
        is_same = tf.reduce_any(_is_best(ranked["scores"]) & _is_best(listened["scores"]), axis=1)
        is_composed = (is_same & ~ranked["is_by_classes"])[:, None]
        outputs["rivals"] = tf.where(is_composed, listened["rivals"], outputs["rivals"])
    outputs |= {name: listened[name] for name in ("is_cut", "is_foreign") if listened and name in listened}
    outputs |= {
        name: ranked[name] for name in ("match", "fits", "unknown_words", "is_understood", "is_plural", "reading")
    }
    return with_sets(outputs, ranked["is_plural"], ranked["said_count"])


def _is_best(scores: Any) -> Any:
    return scores == tf.reduce_max(scores, axis=1, keepdims=True)


def _most(chances: Any) -> Any:
    """[T], from [T, N]. N may be 0."""
    return tf.maximum(tf.reduce_max(chances, axis=1), 0.0)


class ClassReader:
    """Asks about one photo, from a record whose box features are `class_probs`."""

    def __init__(
        self, locator: ClassLocator, learnt: PragmaticReaders | CompositionalReaders | None, record: Record
    ) -> None:
        self._locator, self._record = locator, record
        self._learnt = learnt.of_photo(record.photo) if learnt else None
        self._size = np.array([record.photo.width, record.photo.height], np.float32)

    def describe(self, regions: Sequence[int]) -> list[str]:
        if self._learnt and not self._locator.has_nouns:
            return self._learnt.describe(regions)
        boxes, _, class_probs = self._candidates(among_detected=False)
        order = [*regions, *(index for index in range(len(boxes)) if index not in regions)]
        texts = self._locator.grounder.describe(boxes[order], self._size, class_probs[order], len(regions))["texts"]
        return [text.decode() for text in texts.numpy()]

    def rank(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], np.ndarray]:
        boxes, outputs = self.ask(texts, among_detected)
        return boxes, outputs["scores"].numpy()

    def match(self, texts: Sequence[str], among_detected: bool) -> np.ndarray:
        return self.ask(texts, among_detected)[1]["match"].numpy()

    def ask(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], dict[str, Any]]:
        """The boxes with any that were added, and the outputs of `ClassLocator.rank`."""
        own = boxes_of(self._record.photo)[self._rows(among_detected)]
        boxes, listened = self._learnt.ask(texts, among_detected) if self._learnt else (own, None)
        given, confidences, class_probs = self._candidates(among_detected)
        outputs = self._locator.rank(
            self._size, given, confidences, class_probs, tf.constant(texts, tf.string), listened
        )
        return own + boxes[len(own) :], outputs

    def _candidates(self, among_detected: bool) -> list[np.ndarray]:
        photo = self._record.photo
        confidences = [1.0] * len(photo.regions) + [each.confidence for each in photo.detections]
        parts = (np.reshape(boxes_of(photo), (-1, 4)), confidences, self._record.box_features)
        return [np.asarray(part, np.float32)[self._rows(among_detected)] for part in parts]

    def _rows(self, among_detected: bool) -> slice:
        count = len(self._record.photo.regions)
        return slice(count, None) if among_detected else slice(count)
