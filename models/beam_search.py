"""Beam search inside the graph, for any model that can give a step function."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from deixis.models.stutter import Rule
from deixis.models.token_ids import END, PAD, START, UNKNOWN

IMPOSSIBLE = -1e9

Step = Callable[[Any, list[Any]], tuple[Any, list[Any]]]
"""From the tokens so far, int32 [B*W, t] beginning with START, and a state, to the next token's
log-probabilities [B*W, V] and the next state. An input's W beams are adjacent rows."""


def beam_search(step: Step, state: list[Any], width: int, max_words: int, rule: Rule | None = None) -> tuple[Any, Any]:
    """Finds likely sentences of 1 to `max_words` known words, which keep to `rule`.

    `state` holds tensors [B, ...]. Returns tokens [B, W, L], each row ending in END and then PAD, and their
    log-probabilities [B, W], best first. A finished sentence keeps its score and competes on.
    """
    count = tf.shape(state[0])[0]
    first_rows = tf.range(count)[:, None] * width

    def extend(tokens: Any, scores: Any, state: list[Any]) -> tuple[Any, Any, list[Any]]:
        log_probs, state = step(tokens, state)
        size = tf.shape(log_probs)[1]
        ids, words = tf.range(size), tf.shape(tokens)[1] - 1
        allowed = ((ids > UNKNOWN) & (words < max_words)) | ((ids == END) & (words > 0))
        if rule:  # A sentence at the limit must be able to end.
            allowed &= ~rule(tokens) | (words == max_words)
        log_probs = tf.where(allowed, log_probs, IMPOSSIBLE)
        log_probs = tf.where(is_finished(tokens), tf.where(ids == PAD, 0.0, IMPOSSIBLE), log_probs)
        totals = tf.reshape(tf.reshape(scores, [-1, 1]) + log_probs, [count, width * size])
        scores, best = tf.math.top_k(totals, width)
        parents = tf.reshape(first_rows + best // size, [-1])
        tokens = tf.concat([tf.gather(tokens, parents), tf.reshape(best % size, [-1, 1])], axis=1)
        return tokens, scores, [tf.gather(part, parents) for part in state]

    tokens, scores = grow_beams(extend, lambda tokens, _: ~tf.reduce_all(is_finished(tokens)), state, width, max_words)
    return tf.reshape(tokens, [count, width, tf.shape(tokens)[1]]), scores


def grow_beams(extend: Any, goes_on: Any, state: list[Any], width: int, max_words: int) -> tuple[Any, Any]:
    """Applies `extend` to tokens [B*W, t], scores [B, W] and the state while `goes_on` holds of the first two.

    `state` holds tensors [B, ...]. Returns the tokens after START, and the scores.
    """
    count = tf.shape(state[0])[0]
    # The beams start alike, so all but one are ruled out.
    scores = tf.tile([[0.0] + [IMPOSSIBLE] * (width - 1)], [count, 1])
    tokens, scores, _ = tf.while_loop(
        lambda tokens, scores, _: goes_on(tokens, scores),
        extend,
        (tf.fill([count * width, 1], START), scores, [tf.repeat(part, width, axis=0) for part in state]),
        shape_invariants=(
            tf.TensorShape([None, None]),
            tf.TensorShape([None, width]),
            [tf.TensorShape([None, *part.shape[1:]]) for part in state],
        ),
        maximum_iterations=max_words + 1,
    )
    return tokens[:, 1:], scores


def is_finished(tokens: Any) -> Any:
    """Tokens [K, t] to whether each row has ended, bool [K, 1]."""
    return (tokens[:, -1:] == END) | (tokens[:, -1:] == PAD)
