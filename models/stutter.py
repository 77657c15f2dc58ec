"""The words that a decoder may not say next, since it would be repeating itself. Recurrent models are prone to that."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.models.token_ids import END, SPECIAL_TOKENS

Rule = Callable[[Any], Any]
"""From the tokens so far, int32 [K, t], to those that may not come next, bool [K, V]."""

LONGEST_RUN = 5
JOINERS = ("and", "or", "with")
FUNCTION_WORDS = (*JOINERS, "a", "an", "the", "of", "in", "on", "to", "at", "from", "is", "his", "her", "its")


def no_stutter(words: Sequence[str], says_once: bool = False) -> Rule:
    """No run of words follows itself, as in "the the" and "a bus and a bus", and no sentence ends in a word that it
    already has, as "a dog on a bed with a dog" does. "A tennis racket on a tennis court" stays.

    With `says_once`, only function words come twice at all, which suits phrases of a few words.
    """
    tokens = [*SPECIAL_TOKENS, *words]
    joiners = np.flatnonzero(np.isin(tokens, JOINERS)).astype(np.int32)
    is_content = ~np.isin(tokens, (*SPECIAL_TOKENS, *FUNCTION_WORDS))

    def rule(said: Any) -> Any:
        back = tf.pad(said, [[0, 0], [2 * LONGEST_RUN, 0]], constant_values=-1)[:, ::-1]
        endings = []
        for length in range(1, LONGEST_RUN + 1):
            is_joined = tf.reduce_any(back[:, length - 1, None] == joiners, axis=1)
            for period, may_be in ((length, True), (length + 1, is_joined)):
                is_begun = tf.reduce_all(back[:, : length - 1] == back[:, period : period + length - 1], axis=1)
                endings.append(tf.where(is_begun & may_be, back[:, period - 1], -1))
        ids = tf.range(len(tokens))
        is_ruled_out = tf.reduce_any(tf.stack(endings, axis=1)[..., None] == ids, axis=1)
        if says_once:
            return is_ruled_out | (tf.reduce_any(said[..., None] == ids, axis=1) & is_content)
        is_echo = tf.reduce_any(back[:, 1:] == back[:, :1], axis=1, keepdims=True)
        return is_ruled_out | (is_echo & (ids == END))

    return rule
