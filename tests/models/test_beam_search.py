import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

from deixis.models.beam_search import beam_search
from deixis.models.token_ids import END, PAD, START

WORDS, SIZE, LONGEST = (4, 5, 6), 7, 3


def search(tables, width):
    """`tables[input, token before last, last token]` holds log-probabilities. The state is the history."""

    def step(tokens, state):
        which, before = state
        return tf.gather_nd(tables, tf.stack([which, before, tokens[:, -1]], axis=1)), [which, tokens[:, -1]]

    start = [tf.range(len(tables)), tf.fill([len(tables)], START)]
    tokens, scores = tf.function(lambda: beam_search(step, start, width, LONGEST), autograph=False)()
    return [[tuple(t for t in beam if t != PAD) for beam in beams] for beams in tokens.numpy()], scores.numpy()


def every_sentence(table):
    scores = {}
    for length in range(1, LONGEST + 1):
        for words in itertools.product(WORDS, repeat=length):
            path = (START, START, *words, END)
            scores[path[2:]] = sum(table[path[i : i + 3]] for i in range(length + 1))
    return scores


@pytest.fixture
def tables():
    return log_softmax(np.random.default_rng(3).normal(0, 2, (8, SIZE, SIZE, SIZE)), axis=-1).astype("float32")


def test_a_wide_beam_equals_exhaustive_search(tables):
    sentences, scores = search(tables, width=39)
    for table, found, found_scores in zip(tables, sentences, scores, strict=True):
        exact = every_sentence(table)
        assert found == sorted(exact, key=exact.get, reverse=True)
        np.testing.assert_allclose(found_scores, [exact[sentence] for sentence in found], rtol=1e-5)


def test_a_narrow_beam_reports_true_scores_and_can_beat_greedy_search(tables):
    (sentences, scores), (_, greedy) = search(tables, width=3), search(tables, width=1)
    for table, found, found_scores in zip(tables, sentences, scores, strict=True):
        np.testing.assert_allclose(found_scores, [every_sentence(table)[s] for s in found], rtol=1e-5)
    assert (scores[:, 0] > greedy[:, 0] + 0.01).any()
