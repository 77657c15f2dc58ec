"""How words that were taught afterwards enter locating and describing."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from deixis.core.limits import MAX_WORDS
from deixis.models.few_shot.table import TaughtTable
from deixis.models.few_shot.words import TaughtWord
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.pragmatic.whitening import Whitening
from deixis.models.token_ids import SPECIAL_TOKENS
from deixis.preprocessing.tokens import tokenize

LONGEST_NAME = 5
"""In words."""
LEAST_LOG_PROB = -8.0
"""A taught word's classifier has seen few photos, so it can't rule a box out altogether."""


class TaughtNouns:
    """Taught words are numbered from 1 here, and 0 means none."""

    def __init__(self, words: Sequence[TaughtWord], whitening: Whitening, lexicon: Lexicon) -> None:
        self.table = TaughtTable(words)
        self._whitening = whitening
        self._lexicon = lexicon
        self.is_kind = tf.constant([token in whitening.kinds for token in (*SPECIAL_TOKENS, *whitening.words)])

    def classify(self, scene: dict[str, Any]) -> Any:
        """The taught word that each box shows, [N]."""
        return tf.argmax(tf.pad(self._logits(scene), [[0, 0], [1, 0]]), axis=1, output_type=tf.int32)

    def names(self, numbers: Any) -> tuple[Any, Any]:
        """Each one's text and its `like` word, or empty strings."""
        word, like = (
            tf.gather(tf.concat([[""], part], 0), numbers)
            for part in (self.table.texts("word"), self.table.texts("like"))
        )
        return word, like

    def log_probs(self, scene: dict[str, Any], numbers: Any) -> Any:
        """What to add to the boxes' logits, [T, N], for phrases whose subjects are `numbers` [T]."""
        doubts = tf.maximum(tf.math.log_sigmoid(self._logits(scene)), LEAST_LOG_PROB)
        return tf.gather(tf.pad(tf.transpose(doubts), [[1, 0], [0, 0]]), numbers)

    def score_phrases(self, scene: dict[str, Any], texts: Any) -> tuple[Any, Any]:
        """For phrases [T]: `log_probs`, and the chance that any box shows their taught subject, or 0."""
        subjects = self._subjects(texts)
        log_probs = self.log_probs(scene, subjects)
        return log_probs, tf.where(subjects > 0, tf.exp(tf.reduce_max(log_probs, axis=1)), 0.0)

    def _logits(self, scene: dict[str, Any]) -> Any:
        return self.table.logits(scene["views"][:, 0] + self._whitening.box_mean[0])

    def _subjects(self, texts: Any) -> Any:
        """A phrase's first and longest taught name, unless another noun comes before it: then it is a landmark."""
        words = tokenize(texts).to_tensor("", shape=[None, MAX_WORDS + LONGEST_NAME])
        runs = [words[:, :MAX_WORDS]]
        for extra in range(1, LONGEST_NAME):
            runs.insert(0, runs[0] + " " + words[:, extra : MAX_WORDS + extra])
        is_kind = tf.cast(tf.gather(self.is_kind, self._lexicon.table.lookup(runs[-1])), tf.int32)
        is_early = tf.cumsum(is_kind, axis=1, exclusive=True) == 0
        candidates = tf.reshape(tf.where(is_early[..., None], tf.stack(runs, axis=-1), ""), [tf.size(texts), -1])
        # Unique numbers each string by its first appearance, so the names, put first, keep their places.
        names = tf.concat([self.table.texts("word"), self.table.texts("plural")], axis=0)
        ids = tf.unique(tf.concat([names, tf.reshape(candidates, [-1])], axis=0)).idx
        name_ids, found = ids[: tf.size(names)], tf.reshape(ids[tf.size(names) :], tf.shape(candidates))
        numbers = tf.tile(tf.range(1, tf.size(names) // 2 + 1), [2])
        found = tf.gather(tf.maximum(tf.math.unsorted_segment_max(numbers, name_ids, tf.size(ids)), 0), found)
        return tf.gather(found, tf.argmax(tf.minimum(found, 1), axis=1), batch_dims=1)
