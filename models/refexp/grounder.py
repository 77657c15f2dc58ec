"""Locating and describing in one photo, from features. Scoring, Beam and the exported graph all use this."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from deixis.models.beam_search import IMPOSSIBLE, beam_search
from deixis.models.lexicon import END, PAD, Lexicon
from deixis.models.refexp.speaker import Speaker, locate_in_photo
from deixis.models.settings import SearchSettings

PAIRS_AT_ONCE = 512
"""Of sentence and box. Each holds a row of logits for every token."""


class Grounder:
    """`see`, `log_likelihoods` and `speak` are traced once, for any number of boxes and texts."""

    def __init__(self, speaker: Speaker, words: Sequence[str], search: SearchSettings) -> None:
        self.lexicon = Lexicon(words)
        self._speaker = speaker
        self._search = search
        features, visual = speaker.feature_size, tf.TensorSpec([None, 4 * speaker.settings.hidden_size])
        shapes = [[features], [None, features], [None, 4], [2]]
        self.see = tf.function(self._see, [tf.TensorSpec(shape) for shape in shapes], autograph=False)
        self.log_likelihoods = tf.function(
            self._log_likelihoods, [visual, tf.TensorSpec([None], tf.string)], autograph=False
        )
        self.speak = tf.function(self._speak, [visual], autograph=False)

    def _see(self, photo_features: Any, box_features: Any, boxes: Any, size: Any) -> Any:
        """[D], [N, D], xywh [N, 4] and (width, height) to what the speaker needs of each box, [N, 4H]."""
        locations = locate_in_photo(boxes, size)
        return self._speaker.see(photo_features[None], box_features[None], locations[None])[0]

    def _log_likelihoods(self, visual: Any, texts: Any) -> tuple[Any, Any]:
        """log p(S|R,I) [T, N], and each text's number of tokens [T], which is 0 if it has no word."""
        tokens = self.lexicon.encode(texts)
        lengths = tf.math.count_nonzero(tokens != PAD, axis=1, dtype=tf.int32)
        boxes = tf.shape(visual)[0]
        texts_at_once = tf.maximum(PAIRS_AT_ONCE // tf.maximum(boxes, 1), 1)

        def extend(done: Any) -> tuple[Any]:
            rows = slice(tf.shape(done)[0], tf.shape(done)[0] + texts_at_once)
            some = tokens[rows, : tf.reduce_max(lengths[rows])]
            return (tf.concat([done, self._speaker.log_probs(visual[None], some)], axis=0),)

        (log_probs,) = tf.while_loop(
            lambda done: tf.shape(done)[0] < tf.size(texts),
            extend,
            (tf.zeros([tf.where(boxes > 0, 0, tf.size(texts)), boxes]),),
            shape_invariants=(tf.TensorShape([None, None]),),
            parallel_iterations=1,
        )
        return log_probs, tf.where(tokens[:, 0] == END, 0, lengths)

    def _speak(self, visual: Any) -> tuple[Any, Any]:
        """The likeliest sentence for each box, string [N], and its log-probability [N]."""
        repeated = tf.repeat(visual, self._search.beam_width, axis=0)
        blank = tf.zeros([tf.shape(visual)[0], self._speaker.settings.hidden_size])
        tokens, log_probs = beam_search(
            lambda tokens, state: self._speaker.step(repeated, tokens[:, -1], state),
            [blank, blank],
            self._search.beam_width,
            self._search.max_words,
        )
        best = tokens[:, 0], log_probs[:, 0]
        rambles = tf.math.count_nonzero(best[0], axis=1) > self._search.max_words
        tokens, log_probs = tf.cond(tf.reduce_any(rambles), lambda: self._cut(rambles, visual, *best), lambda: best)
        return self.lexicon.decode(tokens), log_probs

    def _cut(self, rambles: Any, visual: Any, tokens: Any, log_probs: Any) -> tuple[Any, Any]:
        """Cuts each sentence that ran to the length limit at its likeliest end.

        MMI makes END unlikely for the kinds of box that were only ever negatives, so it may never enter the beam.
        """
        next_token = tf.nn.log_softmax(self._speaker.logits(visual[:, None], tokens)[:, 0])
        so_far = tf.cumsum(tf.gather(next_token, tokens, batch_dims=2), axis=1, exclusive=True)
        places = tf.range(tf.shape(tokens)[1])
        endings = tf.where(places > 0, so_far + next_token[:, :, END], IMPOSSIBLE)
        is_cut = rambles[:, None] & (places >= tf.argmax(endings, axis=1, output_type=tf.int32)[:, None])
        return tf.where(is_cut, PAD, tokens), tf.where(rambles, tf.reduce_max(endings, axis=1), log_probs)


def posterior(log_likelihoods: Any, priors: Any) -> Any:
    """Equation 1: p(R|S,I) [T, N], from log p(S|R,I) [T, N] and p(R|I) [N], which need not sum to 1."""
    return tf.nn.softmax(log_likelihoods + tf.math.log(tf.maximum(priors, 1e-9)))
