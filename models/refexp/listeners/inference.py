"""Asking the listeners which box a phrase means, and the speaker what it would call a box."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.beam_search import IMPOSSIBLE, beam_search
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.listeners.appearance import appearance_spec
from deixis.models.refexp.listeners.listener import Listener, ListenerOutput
from deixis.models.refexp.listeners.settings import ChoiceSettings
from deixis.models.refexp.listeners.speaker import ContextSpeaker, aspects_of, places_of
from deixis.models.refexp.listeners.whitening import Whitening
from deixis.models.stutter import no_stutter
from deixis.models.token_ids import END, PAD
from deixis.preprocessing.chunks import in_chunks

LISTENER_INPUTS = ("aspect", "looks", "colours", "affinity")
"""The parts of an appearance that a listener takes besides its boxes."""
PAIRS_AT_ONCE = 1_024
"""Of phrase and box."""
TOKENS = tf.TensorSpec([None, None], tf.int32)
WORST = -8.0
"""The least log score. No learnt head rules a box out alone: on photos unlike its own it is sure and wrong."""
LONG = 8
"""Words. A longer phrase has others than those about its subject."""
MOST_SPOKEN = 4
_CALIBRATION = 0.8
"""Scales the listeners' logits. On phrases that they haven't met, they are a little too sure."""


class Heard(NamedTuple):
    """What they make of one phrase, among M boxes."""

    scores: Any
    """[M, 3]: log scores, 0 for the best box: the listeners', theirs on the subject's clause, and the speaker's."""
    presence: Any
    """[2]: the log-odds that any box fits the phrase, and that any fits its clause."""
    focus: Any
    """[D]: the sum of the text vectors of the words that speak of the box itself."""


class Listeners:
    """The ensemble of listeners and their speaker. `lexicon` has the words of their whitening."""

    def __init__(self, listener: Listener, speaker: ContextSpeaker, lexicon: Lexicon) -> None:
        self._speaker, self._whitening, self._lexicon = speaker, speaker.whitening, lexicon
        self._listen = traced_listener(listener, self._whitening)
        self.layers = [listener, speaker]

    def hear(self, words: Any, in_clause: Any, vectors: Any, is_offered: Any, appearance: dict[str, Any]) -> Heard:
        """For `words`, padded with empty ones, with their text `vectors`. Only offered boxes [M] are compared."""
        rows, length = tf.where(is_offered), tf.math.count_nonzero(words != "", dtype=tf.int32)
        offered = {name: part if name == "aspect" else tf.gather_nd(part, rows) for name, part in appearance.items()}
        offered["affinity"] = tf.gather(offered["affinity"], rows[:, 0], axis=1)
        tokens, vectors, in_clause = self._lexicon.table.lookup(words[:length]), vectors[:length], in_clause[:length]
        order = tf.argsort(tf.cast(~in_clause, tf.int32), stable=True)
        clause = tf.gather(tf.where(in_clause, tokens, PAD), order)
        listened = self._listen(offered, tf.stack([tokens, clause]), tf.stack([vectors, tf.gather(vectors, order)]))
        log_probs = tf.concat([pooled(listened.log_probs), speaker_log_probs(self._speaker, offered, tokens[None])], 0)
        scores = tf.scatter_nd(rows, tf.transpose(floored(log_probs)), [tf.size(is_offered, tf.int64), 3])
        focus = tf.reduce_mean(listened.focus[0], axis=0) * tf.cast(in_clause | (length <= LONG), tf.float32)
        focus = tf.reduce_sum(focus[:, None] * self._whitening.centre_texts(vectors), axis=0)
        return Heard(scores, tf.reduce_mean(listened.presence, axis=1), focus)

    def speak(self, appearance: dict[str, Any], targets: Any, choice: ChoiceSettings) -> tuple[Any, Any]:
        """Phrases [targets, W] for the first boxes, best first, and the listeners' chances [targets, W, N] for each.

        Of the speaker's likeliest phrases, the best are the plainest that the listeners resolve (Mao et al. 2016).
        """
        speaker, width = self._speaker, choice.beam_width
        visual = tf.repeat(speaker_inputs(speaker, appearance)[:targets], width, axis=0)
        tokens, log_probs = beam_search(
            lambda said, state: speaker.step(visual, said[:, -1], state),
            [tf.zeros([targets, speaker.settings.width])] * 2,
            width,
            choice.max_words,
            no_stutter(self._whitening.words, says_once=True),
        )
        tokens = tf.reshape(tf.where(tokens == END, PAD, tokens)[..., :-1], [targets * width, -1])
        listened = self._listen(appearance, tokens, self._whitening.token_vectors(tokens))
        chances = tf.reshape(tf.nn.softmax(_CALIBRATION * pooled(listened.log_probs)), [targets, width, -1])
        clarity = tf.clip_by_value(tf.gather(chances, tf.range(targets), axis=2, batch_dims=1), 1e-9, 1.0)
        worth = log_probs + choice.clarity_weight * tf.math.log(tf.minimum(clarity, choice.enough_clarity))
        worth -= choice.word_cost * tf.reshape(tf.math.count_nonzero(tokens, 1, dtype=tf.float32), [targets, width])
        texts = tf.where(log_probs > IMPOSSIBLE / 2, tf.reshape(self._lexicon.decode(tokens), [targets, width]), "")
        best = tf.math.top_k(worth, min(width, MOST_SPOKEN)).indices
        return tf.gather(texts, best, batch_dims=1), tf.gather(chances, best, batch_dims=1)


def floored(log_probs: Any) -> Any:
    """Log scores [..., N], from `WORST` up to 0 for the best box."""
    return tf.maximum(log_probs - tf.reduce_max(log_probs, axis=-1, keepdims=True), WORST)


def phrase_inputs(whitening: Whitening, appearance: dict[str, Any], tokens: Any, vectors: Any) -> dict[str, Any]:
    """From phrases' tokens [T, L] and their words' text vectors [T, L, D]."""
    similarities = tf.tensordot(whitening.centre_texts(vectors), appearance["views"], [[2], [2]])
    return {"tokens": tokens, "codes": whitening.codes(vectors), "similarities": similarities}


def traced_listener(listener: Listener, whitening: Whitening) -> Any:
    """From an appearance, tokens [T, L] and their text vectors, to a `ListenerOutput` whose axes begin [T, E]."""
    members = listener.settings.members
    specs = ListenerOutput(*(tf.TensorSpec([None, members, *rest]) for rest in ([None], [], [None])))

    def listen(appearance: dict[str, Any], tokens: Any, vectors: Any) -> ListenerOutput:
        photo = {name: appearance[name][None] for name in ("boxes", *LISTENER_INPUTS)}

        def some(rows: slice) -> Any:
            listened = listener(photo | phrase_inputs(whitening, appearance, tokens[rows], vectors[rows]))
            return tf.nest.map_structure(lambda part: tf.transpose(part, [1, 0, 2][: len(part.shape)]), listened)

        return in_chunks(some, tf.shape(tokens)[0], PAIRS_AT_ONCE // tf.shape(appearance["boxes"])[0], specs)

    return tf.function(
        listen, [appearance_spec(whitening), TOKENS, tf.TensorSpec([None, None, whitening.width])], autograph=False
    )


def speaker_inputs(speaker: ContextSpeaker, appearance: dict[str, Any]) -> Any:
    """What the speaker needs of each box, [N, ...]."""
    aspects = aspects_of(appearance["views"], appearance["boxes"], appearance["affinity"])
    places = places_of(appearance["boxes"], appearance["aspect"], appearance["affinity"])
    return speaker.encode(aspects[None], appearance["colours"][None], places[None])[0]


def speaker_log_probs(speaker: ContextSpeaker, appearance: dict[str, Any], tokens: Any) -> Any:
    """log p(S|R,I) [T, N] for words [T, L], which are followed by PAD and have no END."""
    visual = speaker_inputs(speaker, appearance)
    lengths = tf.math.count_nonzero(tokens != PAD, axis=1, dtype=tf.int32)
    ended = tf.pad(tokens, [[0, 0], [0, 1]]) + END * tf.one_hot(lengths, tf.shape(tokens)[1] + 1, dtype=tf.int32)
    return in_chunks(
        lambda rows: speaker.log_probs(visual[None], ended[rows]),
        tf.shape(tokens)[0],
        PAIRS_AT_ONCE // tf.shape(visual)[0],
        tf.TensorSpec([None, None]),
    )


def pooled(log_probs: Any) -> Any:
    """Several members' [T, E, N] as one opinion, [T, N]."""
    return tf.nn.log_softmax(tf.reduce_mean(log_probs, axis=1))
