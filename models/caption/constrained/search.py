"""Constrained beam search (Anderson et al. 2017) inside the graph: sentences that fill each wanted slot once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.models.beam_search import IMPOSSIBLE, grow_beams, is_finished
from deixis.models.stutter import Rule
from deixis.models.token_ids import END, PAD, UNKNOWN

Step = Callable[[Any, list[Any]], tuple[Any, Any, list[Any]]]
"""From the last tokens, int32 [B*R], and a state, to the log-probabilities of the V ordinary tokens [B*R, V],
those of each slot's F forms [B*R, G, F], and the next state. An input's R beams are adjacent rows.
Form f of slot g is token V + g*F + f."""


def beams_for(slots: int, width: int) -> int:
    """R: there is a bank of `width` beams for each set of slots that may have been filled so far."""
    return int(2**slots * width)


def constrained_search(
    step: Step, state: list[Any], wanted: Any, width: int, max_words: int, rule: Rule | None = None
) -> tuple[Any, Any]:
    """Finds each input's best sentence that has one form of every slot that is `wanted`, bool [B, G], and no other.

    `state` holds tensors [B, ...], and G must not exceed `max_words`. Returns tokens [B, L], each row ending in END
    and then PAD, and their log-probabilities [B]. The ordinary tokens keep to `rule`.
    """
    count, slots = tf.shape(wanted)[0], wanted.shape[1]
    beams, bits = beams_for(slots, width), 2 ** np.arange(slots, dtype=np.int32)
    banks = np.repeat(np.arange(2**slots, dtype=np.int32), width)
    goal = tf.reduce_sum(tf.cast(wanted, tf.int32) * bits, axis=1)
    is_complete = tf.reshape(banks == goal[:, None], [-1, 1])
    is_open = tf.reshape(wanted[:, None] & (banks[:, None] & bits == 0), [-1, slots, 1])

    def extend(tokens: Any, scores: Any, state: list[Any]) -> tuple[Any, Any, list[Any]]:
        plain, forms, state = step(tokens[:, -1], state)
        size, form_count = plain.shape[1], forms.shape[2]
        ids, words, is_over = tf.range(size), tf.shape(tokens)[1] - 1, is_finished(tokens)
        goes_on = ~is_over & (words < max_words)
        plain = tf.where(rule(tokens) & goes_on, IMPOSSIBLE, plain) if rule else plain
        ending = tf.where(is_over, 0.0, tf.where(is_complete & (words > 0), plain[:, END : END + 1], IMPOSSIBLE))
        # Only a beam's best few ordinary words can survive, which leaves little to sort into banks.
        plain, best = tf.math.top_k(tf.where(ids > UNKNOWN, plain, IMPOSSIBLE), min(width, size))
        forms = tf.reshape(tf.where(is_open, forms, IMPOSSIBLE), [-1, slots * form_count])
        onward = tf.where(goes_on, tf.concat([plain, forms], axis=1), IMPOSSIBLE)
        slot_tokens = tf.broadcast_to(size + tf.range(slots * form_count), tf.shape(forms))
        choices = tf.concat([tf.where(is_over, PAD, END), best, slot_tokens], axis=1)
        filled = np.concatenate([np.zeros(1 + min(width, size), np.int32), np.repeat(bits, form_count)])

        totals = tf.reshape(tf.reshape(scores, [-1, 1]) + tf.concat([ending, onward], axis=1), [count, 1, -1])
        leads_to = (banks[:, None] | filled).reshape(-1) == np.arange(2**slots)[:, None]
        scores, kept = tf.math.top_k(tf.where(leads_to, totals, IMPOSSIBLE), width)
        kept = tf.reshape(kept + tf.range(count)[:, None, None] * beams * len(filled), [-1])
        parents = kept // len(filled)
        tokens = tf.concat([tf.gather(tokens, parents), tf.gather(tf.reshape(choices, [-1, 1]), kept)], axis=1)
        return tokens, prune(tokens, tf.reshape(scores, [count, beams])), [tf.gather(part, parents) for part in state]

    def prune(tokens: Any, scores: Any) -> Any:
        """Drops what has fallen behind its input's best whole sentence, since scores only fall."""
        whole = tf.where(tf.reshape(is_finished(tokens), [count, beams]), scores, IMPOSSIBLE)
        return tf.where(scores >= tf.reduce_max(whole, axis=1, keepdims=True), scores, IMPOSSIBLE)

    def any_is_open(tokens: Any, scores: Any) -> Any:
        return tf.reduce_any(~is_finished(tokens) & (tf.reshape(scores, [-1, 1]) > IMPOSSIBLE / 2))

    tokens, scores = grow_beams(extend, any_is_open, state, beams, max_words)
    best = tf.gather(tokens, tf.range(count) * beams + tf.argmax(scores, axis=1, output_type=tf.int32))
    return best, tf.reduce_max(scores, axis=1)
