"""Which boxes get a closer look. A crop costs as much as a whole photo, so it must be able to change an answer."""

from typing import Any

import tensorflow as tf

from deixis.models.refexp.grounding.evidence import Evidence
from deixis.models.refexp.grounding.settings import CropSettings
from deixis.models.refexp.language.program import SUBJECT
from deixis.models.refexp.language.reading import Reading

MOST_JUDGED, LEAST_JUDGED = 16, 0.15
"""So many boxes, with that chance of being of the kind, have their looks judged on a crop for one phrase. Any others'
are judged on the photo's one pass."""


def in_the_running(readings: Reading, evidence: Evidence, kinds: Any, scores: Any, crops: CropSettings) -> Any:
    """[T, M]: above 0 for those boxes. `kinds` is as in `Resolution`, and `scores` are from before any crop."""
    nouns, has_looks = readings.nouns, readings.attributes.bare != ""
    # A fused phrase for one thing is down to its best boxes, unless it says no more than a class and its place.
    is_down_to_few = evidence.is_fused & ~readings.program.is_plural
    is_vague = readings.is_wordy | nouns.is_open[:, SUBJECT] | (nouns.texts[:, SUBJECT] == "")
    is_vague |= tf.reduce_any(readings.attributes.colours[:, 0, SUBJECT], axis=1) | (readings.confidence < 0.5)
    leading = tf.where((is_down_to_few & is_vague)[:, None] & (scores >= crops.min_score), scores, 0.0)
    has_choice = tf.math.count_nonzero(leading, axis=1) > 1
    leading = tf.where((has_choice | has_looks[:, SUBJECT])[:, None], leading, 0.0)

    is_judged = has_looks & ~(is_down_to_few[:, None] & (tf.range(has_looks.shape[1]) == SUBJECT))
    possible = kinds * evidence.colours
    possible = tf.where(is_judged[..., None] & (possible >= LEAST_JUDGED), possible * (1 + evidence.looks) / 2, 0.0)
    return tf.maximum(_best(leading, crops.max_boxes), _best(tf.reduce_max(possible, axis=1), MOST_JUDGED))


def _best(rows: Any, count: int) -> Any:
    """With 0 for all but each row's highest."""
    return tf.where(tf.argsort(tf.argsort(-rows, axis=1, stable=True), axis=1) < count, rows, 0.0)
