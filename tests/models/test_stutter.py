import itertools
import re

import numpy as np
import pytest
import tensorflow as tf

from deixis.models.beam_search import beam_search
from deixis.models.caption.constrained.search import constrained_search
from deixis.models.stutter import no_stutter
from deixis.models.token_ids import END, SPECIAL_TOKENS, START, token_ids

WORDS = ["the", "and", "dog", "red"]
IDS = token_ids(WORDS)


def test_the_rule_is_that_of_a_regular_expression():
    starts = list(itertools.product(WORDS, repeat=6))
    ruled_out = no_stutter(WORDS)(np.int32([[START, *map(IDS.get, words)] for words in starts])).numpy()
    expected = [
        [bool(re.search(r"((?: \w+)+)( and)?\1$", " " + " ".join([*words, word]))) for word in WORDS]
        for words in starts
    ]
    assert ruled_out[:, len(SPECIAL_TOKENS) :].tolist() == expected
    assert ruled_out[:, END].tolist() == [words[-1] in words[:-1] for words in starts]


def test_a_short_phrase_repeats_only_function_words():
    said = np.int32([[START, IDS["the"], IDS["red"], IDS["dog"]]])
    assert [word for word in WORDS if no_stutter(WORDS, says_once=True)(said)[0, IDS[word]]] == ["dog", "red"]


@pytest.mark.parametrize("is_constrained", [False, True])
def test_both_searches_keep_to_it(is_constrained):
    table = np.full((8, 8), -30, "f")  # Of the next token, by the number of words so far.
    table[:3, IDS["the"]], table[1:3, IDS["red"]], table[2, IDS["dog"]], table[3, END] = -0.1, -1, -0.05, 0

    def step(_, state):
        return tf.gather(table, tf.minimum(state[0], 7)), [state[0] + 1]

    def slotless(last, state):
        log_probs, state = step(last, state)
        return log_probs, tf.zeros([tf.size(last), 1, 2]), state

    def said(rule):
        start = [tf.zeros([1], tf.int32)]
        if is_constrained:
            return constrained_search(slotless, start, tf.constant([[False]]), 3, 4, rule)[0][0, :3].numpy().tolist()
        return beam_search(step, start, 3, 4, rule)[0][0, 0, :3].numpy().tolist()

    assert said(None) == [IDS[word] for word in ("the", "the", "dog")]
    assert said(no_stutter(WORDS)) == [IDS[word] for word in ("the", "red", "dog")]
