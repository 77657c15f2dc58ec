import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

from deixis.models.caption.constrained.search import constrained_search
from deixis.models.token_ids import END, PAD, START

WORDS, SIZE, LONGEST = (4, 5), 6, 4
SLOTS = ((6, 7), (8, 9))
WANTED = list(itertools.product([False, True], repeat=2)) * 3


def search(tables, wanted, width):
    """`tables[input, token before last, last token]` holds log-probabilities."""

    def step(last, state):
        which, before = state
        log_probs = tf.gather_nd(tables, tf.stack([which, before, last], axis=1))
        return log_probs[:, :SIZE], tf.reshape(log_probs[:, SIZE:], [-1, 2, 2]), [which, last]

    start = [tf.range(len(tables)), tf.fill([len(tables)], START)]
    tokens, scores = constrained_search(step, start, tf.constant(wanted), width, LONGEST)
    return [tuple(token for token in row if token != PAD) for row in tokens.numpy()], scores.numpy()


def every_sentence(table, wanted):
    for length in range(1, LONGEST + 1):
        for words in itertools.product((*WORDS, *SLOTS[0], *SLOTS[1]), repeat=length):
            if [sum(word in slot for word in words) for slot in SLOTS] == list(wanted):
                path = (START, START, *words, END)
                yield path[2:], sum(table[path[i : i + 3]] for i in range(length + 1))


@pytest.fixture(scope="module")
def tables():
    return log_softmax(2 * np.random.default_rng(0).standard_normal((len(WANTED), 10, 10, 10)), axis=-1).astype("f")


def test_a_wide_search_finds_the_best_sentence_that_fills_exactly_the_wanted_slots(tables):
    best = [max(every_sentence(*case), key=lambda pair: pair[1]) for case in zip(tables, WANTED, strict=True)]
    sentences, scores = search(tables, WANTED, width=200)
    assert sentences == [sentence for sentence, _ in best]
    np.testing.assert_allclose(scores, [score for _, score in best], rtol=1e-5)


def test_a_narrow_search_still_fills_them_and_reports_true_scores(tables):
    sentences, scores = search(tables, WANTED, width=1)
    true = [dict(every_sentence(*case))[said] for *case, said in zip(tables, WANTED, sentences, strict=True)]
    np.testing.assert_allclose(scores, true, rtol=1e-4)


def test_an_answer_does_not_depend_on_the_other_inputs(tables):
    alone = [search(tables[row : row + 1], WANTED[row : row + 1], width=2)[0][0] for row in range(4)]
    assert search(tables, WANTED, width=2)[0][:4] == alone
