"""Listener reranking: of the speaker's likeliest phrases for a box, the plainest that the listeners resolve."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.limits import MAX_SPEAKER_BOXES
from deixis.models.beam_search import IMPOSSIBLE, beam_search
from deixis.models.refexp.language.english import ordinal_in_digits
from deixis.models.refexp.pragmatic.locator import Locator, pooled, scene_spec, speaker_inputs
from deixis.models.refexp.pragmatic.settings import ChoiceSettings
from deixis.models.stutter import no_stutter
from deixis.models.token_ids import END, PAD, UNKNOWN

VAGUE_NOUNS = ("animal", "one", "thing")
_LAST_RESORT, _TAKEN = -100.0, -1e4


class Descriptions(NamedTuple):
    """For T targets among N boxes."""

    texts: Any
    log_probs: Any
    clarity: Any
    """[T]: the chance that the listeners who chose the phrase pick its box."""
    checks: Any
    """[T, N]: the chances of the listener who had no part in it."""


class Describer:
    """`describe` takes a scene and one or more box indices [T]. It needs neither the text tower nor crops."""

    def __init__(self, locator: Locator, settings: ChoiceSettings) -> None:
        self._locator = locator
        self._heads = locator.heads
        self._settings = settings
        specs = [scene_spec(self._heads.whitening), tf.TensorSpec([None], tf.int32)]
        self.describe = tf.function(self._describe, specs, autograph=False)

    def _describe(self, scene: dict[str, Any], targets: Any) -> Descriptions:
        settings, width, lexicon = self._settings, self._settings.beam_width, self._locator.lexicon
        taught = tf.gather(self._locator.taught.classify(scene), targets)
        names, likes = self._locator.taught.names(tf.repeat(taught, width))
        stand_ins = tf.where(likes == "", -1, lexicon.table.lookup(likes))
        tokens, log_probs = self._propose(
            tf.gather(speaker_inputs(self._heads.speaker, scene), targets), names, stand_ins
        )
        texts = self._spell(tokens, names, stand_ins)

        owners = tf.repeat(targets, width)
        clarity, checks = self._listen(scene, tokens, tf.repeat(taught, width))
        clarity = tf.gather(clarity, owners, batch_dims=1)
        worth = (
            log_probs
            + settings.clarity_weight * tf.math.log(tf.clip_by_value(clarity, 1e-9, settings.enough_clarity))
            - settings.word_cost * tf.math.count_nonzero(tokens, axis=1, dtype=tf.float32)
        )
        lacks_its_noun = (stand_ins >= 0) & ~tf.reduce_any(tokens == stand_ins[:, None], axis=1)
        worth += tf.where(lacks_its_noun, _LAST_RESORT, 0.0)
        chosen = assign_greedily(tf.reshape(texts, [-1, width]), tf.reshape(worth, [-1, width]))
        chosen += tf.range(tf.size(targets)) * width
        texts, *figures = (tf.gather(part, chosen) for part in (texts, log_probs, clarity, checks))
        boxes = tf.gather(scene["boxes"], targets)
        return Descriptions(number_repeats(texts, boxes[:, 0] + boxes[:, 2] / 2), *figures)

    def _propose(self, visual: Any, names: Any, stand_ins: Any) -> tuple[Any, Any]:
        """Each target's W beams: words [T * W, L] and log-probabilities.

        Where a box shows a taught word, the known noun in `stand_ins` [T * W] takes the place of every other, once.
        """
        speaker, width = self._heads.speaker, self._settings.beam_width
        repeated = tf.repeat(visual, width, axis=0)
        is_stand_in = tf.range(speaker.tokens) == stand_ins[:, None]
        words = self._locator.lexicon.spell(tf.range(speaker.tokens))
        is_noun = self._locator.taught.is_kind | tf.reduce_any(words[:, None] == VAGUE_NOUNS, axis=1)
        is_noun = ((is_noun | (words == names[:, None])) & (stand_ins >= 0)[:, None]) | is_stand_in

        def step(tokens: Any, state: list[Any]) -> tuple[Any, list[Any]]:
            log_probs, state = speaker.step(repeated, tokens[:, -1], state)
            any_noun = tf.reduce_logsumexp(tf.where(is_noun, log_probs, IMPOSSIBLE), axis=1, keepdims=True)
            is_due = is_stand_in & ~tf.reduce_any(tokens == stand_ins[:, None], axis=1, keepdims=True)
            return tf.where(is_due, any_noun, tf.where(is_noun, IMPOSSIBLE, log_probs)), state

        blank = tf.zeros([tf.shape(visual)[0], speaker.settings.width])
        rule = no_stutter(self._heads.whitening.words, says_once=True)
        tokens, log_probs = beam_search(step, [blank, blank], width, self._settings.max_words, rule)
        tokens = tf.reshape(tokens, [-1, tf.shape(tokens)[2]])[:, :-1]
        return tf.where(tokens == END, PAD, tokens), tf.reshape(log_probs, [-1])

    def _spell(self, tokens: Any, names: Any, stand_ins: Any) -> Any:
        """A taught name replaces its stand-in, or leads a phrase that has none."""
        is_stand_in = tokens == stand_ins[:, None]
        words = tf.where(is_stand_in, names[:, None], self._locator.lexicon.spell(tokens))
        lead = tf.where(tf.reduce_any(is_stand_in, axis=1), "", names)
        words = tf.concat([lead[:, None], tf.where(tokens < UNKNOWN, "", words)], axis=1)
        return tf.strings.strip(tf.strings.reduce_join(words, axis=1, separator=" "))

    def _listen(self, scene: dict[str, Any], tokens: Any, taught: Any) -> tuple[Any, Any]:
        """The chances [C, N] of the listeners who choose, and of the one who checks."""
        fusion = self._heads.fusion
        members = self._locator.listen(scene, tokens, self._heads.whitening.token_vectors(tokens)).log_probs
        named = self._locator.taught.log_probs(scene, taught)
        choosers, checker = fusion.clarity * pooled(members[:, :-1]), fusion.checks * members[:, -1]
        return tf.nn.softmax(choosers + named), tf.nn.softmax(checker + named)


def assign_greedily(texts: Any, worth: Any) -> Any:
    """Each box's choice [T] among its candidates [T, W]. A text goes to the box that it is worth most to."""
    count, width = tf.shape(texts)[0], tf.shape(texts)[1]

    def settle(chosen: Any, is_taken: Any) -> tuple[Any, Any]:
        offers = tf.maximum(worth, _TAKEN) + tf.where(is_taken, 2 * _TAKEN, 0.0)
        best = tf.argmax(tf.reshape(tf.where(chosen[:, None] < 0, offers, IMPOSSIBLE), [-1]), output_type=tf.int32)
        box, candidate = best // width, best % width
        return tf.where(tf.range(count) == box, candidate, chosen), is_taken | (texts == texts[box, candidate])

    start = (tf.fill([count], -1), tf.zeros_like(worth, tf.bool))
    shapes = (tf.TensorShape([None]), tf.TensorShape([None, None]))
    return tf.while_loop(lambda chosen, _: tf.reduce_any(chosen < 0), settle, start, shapes)[0]


def number_repeats(texts: Any, across: Any) -> Any:
    """Where a flock has used up its phrases, those that share one are told apart by their order [T] from the left."""
    is_same = texts[:, None] == texts
    order = tf.range(tf.size(texts))
    is_before = (across < across[:, None]) | ((across == across[:, None]) & (order < order[:, None]))
    places = tf.gather(
        list(map(ordinal_in_digits, range(1, MAX_SPEAKER_BOXES + 1))),
        tf.math.count_nonzero(is_same & is_before, axis=1),
    )
    return tf.where(tf.math.count_nonzero(is_same, axis=1) > 1, texts + ", " + places + " from the left", texts)
