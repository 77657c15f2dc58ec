"""Captions that name the user's classes. The trained detector is the lexical classifier of Hendricks et al."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.data.language.class_names import ClassName
from deixis.data.language.words import article_of
from deixis.models.caption.constrained.narrator import Narrator
from deixis.models.caption.generator import CONCEPTS_SHOWN, SHOWS_TAUGHT, CaptionGenerator
from deixis.models.detectors.detector import Detections
from deixis.models.encoders.image_text import ImageTextEncoder

NOTHING = "nothing that the model knows"
COUNT_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "many")
"""A detector's count of a larger crowd is seldom exact."""
MANY = len(COUNT_WORDS) + 1
PRESENT = 0.15
"""A class is named if a box has this confidence. It takes more to be shown, since that box must also fit well."""


class ClassCaptioner(CaptionGenerator):
    """Lists the K classes that were detected, with counts. A `Narrator` puts them in a sentence where it can."""

    def __init__(self, names: Sequence[ClassName], folder: Path, encoder: ImageTextEncoder | None) -> None:
        self._names = names
        self._narrator = Narrator(names, folder, encoder) if encoder else None
        self.layers, self.tables = self._narrator.layers if self._narrator else [], []

    def tally(self, found: Detections, size: Any) -> Any:
        """Features [K * (2 + MANY)] that can be averaged over frames. `size` is the photo's width and height.

        For each class: its best confidence, its share of the photo, and whether there are at least 1, 2, ...
        """
        is_named = tf.cast(found.labels[:, None] == [name.label for name in self._names], tf.float32)
        chances = tf.maximum(tf.reduce_max(is_named * found.confidences[:, None], axis=0), 0.0)
        sure = is_named[: found.num_confident]
        areas = tf.reduce_prod(found.boxes[: found.num_confident, 2:] / size, axis=1, keepdims=True)
        counts = tf.maximum(tf.reduce_sum(sure, axis=0), tf.cast(chances >= PRESENT, tf.float32))
        at_least = tf.cast(counts[:, None] > np.arange(MANY), tf.float32)
        columns = [chances[:, None], tf.reduce_sum(sure * areas, axis=0)[:, None], at_least]
        return tf.reshape(tf.concat(columns, axis=1), [len(self._names) * (2 + MANY)])

    def caption(self, features: Any) -> dict[str, Any]:
        """`features` [1, D] are a `tally`, followed by the tagger's features if there is a narrator."""
        size = len(self._names) * (2 + MANY)
        tally = tf.reshape(features[0, :size], [-1, 2 + MANY])
        # A clip has as many as most of its frames have.
        chances, areas, counts = tally[:, 0], tally[:, 1], tf.math.count_nonzero(tally[:, 2:] > 0.5, 1, dtype=tf.int32)
        phrases = tf.gather(list(map(_counted, self._names)), counts, batch_dims=1)
        sentence, is_said = tf.constant(""), tf.zeros_like(counts, tf.bool)
        if self._narrator:
            sentence, is_said = self._narrator.narrate(features[:, size:], phrases, areas)

        order = tf.argsort(areas, direction="DESCENDING", stable=True)
        others = _listed(tf.gather(tf.where(is_said, "", phrases), order))
        text = _joined(tf.stack([sentence, others]), ", along with ")
        scores, best = tf.math.top_k(chances, min(CONCEPTS_SHOWN, len(self._names)))
        outputs = {
            "captions": tf.where(text == "", NOTHING, text),
            "log_probs": tf.reduce_sum(tf.math.log(tf.where(counts > 0, chances, 1.0))),
            "concepts": tf.gather([name.label for name in self._names], best),
            "concept_scores": scores,
            SHOWS_TAUGHT: tf.reduce_any(counts > 0),
        }
        return {name: output[None] for name, output in outputs.items()}


def _counted(name: ClassName) -> list[str]:
    """What to say for each count from 0 to `MANY`."""
    if name.singular == name.plural and name.plural.endswith("s"):  # "Goggles" can't be counted, though "fish" can.
        return ["", *[name.plural] * MANY]
    return ["", f"{article_of(name.singular)} {name.singular}", *(f"{word} {name.plural}" for word in COUNT_WORDS)]


def _listed(phrases: Any) -> Any:
    """string [N] to "a, b and c", without the empty ones."""
    phrases = phrases[phrases != ""]
    return _joined(tf.concat([_joined(phrases[:-1], ", ")[None], phrases[-1:]], axis=0), " and ")


def _joined(texts: Any, separator: str) -> Any:
    return tf.strings.reduce_join(texts[texts != ""], separator=separator)
