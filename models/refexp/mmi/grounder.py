"""Locating and describing in one photo, from features. Scoring, Beam and the exported graph all use this."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.data.dataset import Box
from deixis.data.stored.records import Record, boxes_of
from deixis.models.beam_search import IMPOSSIBLE, beam_search
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.mmi.settings import Prior
from deixis.models.refexp.mmi.speaker import Speaker, locate_in_photo
from deixis.models.refexp.mmi.storage import TrainedSpeaker
from deixis.models.settings import SearchSettings
from deixis.models.stutter import no_stutter
from deixis.models.token_ids import END, PAD, START
from deixis.preprocessing.chunks import in_chunks

PAIRS_AT_ONCE = 512
"""Of sentence and box. Each holds a row of logits."""


class MmiGrounder:
    """`encode`, `log_likelihoods` and `speak` are traced once, for any number of boxes and texts."""

    def __init__(self, speaker: Speaker, words: Sequence[str], search: SearchSettings) -> None:
        self.lexicon = Lexicon(words)
        self._rule = no_stutter(words)
        self._speaker = speaker
        self._search = search
        features, visual = speaker.feature_size, tf.TensorSpec([None, 4 * speaker.settings.hidden_size])
        shapes = [[features], [None, features], [None, 4], [2]]
        self.encode = tf.function(self._encode, [tf.TensorSpec(shape) for shape in shapes], autograph=False)
        self.log_likelihoods = tf.function(
            self._log_likelihoods, [visual, tf.TensorSpec([None], tf.string)], autograph=False
        )
        self.speak = tf.function(self._speak, [visual], autograph=False)

    def _encode(self, photo_features: Any, box_features: Any, boxes: Any, size: Any) -> Any:
        """[D], [N, D], xywh [N, 4] and (width, height) to what the speaker needs of each box, [N, 4H]."""
        locations = locate_in_photo(boxes, size)
        return self._speaker.encode(photo_features[None], box_features[None], locations[None])[0]

    def _log_likelihoods(self, visual: Any, texts: Any) -> tuple[Any, Any]:
        """log p(S|R,I) [T, N], and each text's number of tokens [T], which is 0 if it has no word."""
        tokens = self.lexicon.encode(texts)
        lengths = tf.math.count_nonzero(tokens != PAD, axis=1, dtype=tf.int32)
        log_probs = in_chunks(
            lambda rows: self._teacher_force(visual, tokens[rows]),
            tf.maximum(tf.size(texts), 1),
            PAIRS_AT_ONCE // tf.maximum(tf.shape(visual)[0], 1),
            tf.TensorSpec([None, None]),
        )
        return log_probs, tf.where(tokens[:, 0] == END, 0, lengths)

    def _teacher_force(self, visual: Any, tokens: Any) -> Any:
        """log p(S|R,I) [T, N], a word at a time. Sentences that begin alike share those steps, and padding has none."""
        boxes, size, width = tf.shape(visual)[0], self._speaker.next_word.units, self._speaker.settings.hidden_size
        # One product for all the words: a step's few would leave it waiting for the kernel to come from memory.
        distinct, numbers = tf.unique(tf.concat([[START], tf.reshape(tokens, [-1])], axis=0))
        words, numbers = self._speaker.embed_words(distinct), tf.reshape(numbers[1:], tf.shape(tokens))

        def rows_of(prefixes: Any) -> Any:
            return prefixes[:, None] * boxes + tf.range(boxes)

        def advance(place: Any, texts: Any, prefixes: Any, last: Any, state: list[Any], totals: Any) -> tuple[Any, ...]:
            """`texts` are those that go on. Each has one of the `prefixes`, whose `last` words are the next input."""
            log_probs, state = self._speaker.step_for_each(visual, tf.gather(words, last), state)
            number = tf.gather(numbers[:, place], texts)
            token = tf.gather(distinct, number)
            gains = tf.gather(tf.reshape(log_probs, [-1]), rows_of(prefixes) * size + token[:, None])
            totals = tf.tensor_scatter_nd_add(totals, texts[:, None], gains)
            longer, prefixes = tf.unique(tf.boolean_mask(prefixes * size + number, token != END))
            state = [tf.gather(part, tf.reshape(rows_of(longer // size), [-1])) for part in state]
            return place + 1, tf.boolean_mask(texts, token != END), prefixes, longer % size, state, totals

        texts, blank = tf.range(tf.shape(tokens)[0]), tf.zeros([boxes, width])
        vector, matrix = tf.TensorShape([None]), tf.TensorShape([None, width])
        return tf.while_loop(
            lambda _, texts, *__: (tf.size(texts) > 0) & (boxes > 0),
            advance,
            (0, texts, tf.zeros_like(texts), tf.constant([0]), [blank, blank], tf.zeros([tf.size(texts), boxes])),
            (tf.TensorShape([]), vector, vector, vector, [matrix, matrix], tf.TensorShape([None, None])),
        )[-1]

    def _speak(self, visual: Any) -> tuple[Any, Any]:
        """The likeliest sentence for each box, string [N], and its log-probability [N]."""
        repeated = tf.repeat(visual, self._search.beam_width, axis=0)
        blank = tf.zeros([tf.shape(visual)[0], self._speaker.settings.hidden_size])
        tokens, log_probs = beam_search(
            lambda tokens, state: self._speaker.step(repeated, tokens[:, -1], state),
            [blank, blank],
            self._search.beam_width,
            self._search.max_words,
            self._rule,
        )
        best = tokens[:, 0], log_probs[:, 0]
        is_truncated = tf.math.count_nonzero(best[0], axis=1) > self._search.max_words
        tokens, log_probs = tf.cond(
            tf.reduce_any(is_truncated), lambda: self._cut(is_truncated, visual, *best), lambda: best
        )
        return self.lexicon.decode(tokens), log_probs

    def _cut(self, is_truncated: Any, visual: Any, tokens: Any, log_probs: Any) -> tuple[Any, Any]:
        """Cuts each sentence that ran to the length limit at its likeliest end.

        MMI makes END unlikely for the kinds of box that were only ever negatives, so it may never enter the beam.
        """
        next_token = tf.nn.log_softmax(self._speaker.logits(visual[:, None], tokens)[:, 0])
        so_far = tf.cumsum(tf.gather(next_token, tokens, batch_dims=2), axis=1, exclusive=True)
        places = tf.range(tf.shape(tokens)[1])
        endings = tf.where(places > 0, so_far + next_token[:, :, END], IMPOSSIBLE)
        is_cut = is_truncated[:, None] & (places >= tf.argmax(endings, axis=1, output_type=tf.int32)[:, None])
        return tf.where(is_cut, PAD, tokens), tf.where(is_truncated, tf.reduce_max(endings, axis=1), log_probs)


def posterior(log_likelihoods: Any, priors: Any) -> Any:
    """Equation 1: p(R|S,I) [T, N], from log p(S|R,I) [T, N] and p(R|I) [N], which need not sum to 1."""
    return tf.nn.softmax(log_likelihoods + tf.math.log(tf.maximum(priors, 1e-9)))


def record_readers(trained: Path, search: SearchSettings, prior: Prior) -> Callable[[Record], "RecordReader"]:
    """Loads a trained speaker's folder, and returns a function from a record to its `RecordReader`."""
    stored = TrainedSpeaker.load(trained)
    return functools.partial(RecordReader, MmiGrounder(stored.speaker, stored.words, search), prior=prior)


class RecordReader:
    """A trained speaker's answers about one record."""

    def __init__(self, grounder: MmiGrounder, record: Record, prior: Prior = "uniform") -> None:
        self._grounder = grounder
        self._photo = photo = record.photo
        self._prior = prior
        boxes = np.asarray(boxes_of(photo), np.float32).reshape(-1, 4)
        size = np.asarray([photo.width, photo.height], np.float32)
        self._visual = grounder.encode(record.photo_features, record.box_features, boxes, size).numpy()

    def describe(self, regions: Sequence[int]) -> list[str]:
        if not regions:
            return []
        texts, _ = self._grounder.speak(self._visual[list(regions)])
        return [text.decode() for text in texts.numpy()]

    def rank(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], np.ndarray]:
        """The true or the detected boxes, and p(R|S,I) [T, N]."""
        true_count = len(self._photo.regions)
        chosen = slice(true_count, None) if among_detected else slice(true_count)
        boxes = boxes_of(self._photo)[chosen]
        priors = np.ones(len(boxes), np.float32)
        if among_detected and self._prior == "confidence":
            priors[:] = [detection.confidence for detection in self._photo.detections]
        if not (texts and boxes):
            return boxes, np.zeros((len(texts), len(boxes)))
        log_likelihoods, lengths = self._grounder.log_likelihoods(self._visual[chosen], tf.constant(texts))
        return boxes, posterior(log_likelihoods, priors).numpy() * (lengths.numpy() > 0)[:, None]
