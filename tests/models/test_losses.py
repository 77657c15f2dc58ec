import numpy as np
import pytest
import tensorflow as tf

from deixis.data.dataset import Box, Photo, Region, Sentence
from deixis.data.stored.records import Record, write_records
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.mmi.settings import LossSettings
from deixis.models.refexp.mmi.speaker import speaker_loss
from deixis.models.refexp.mmi.training import SpeakerBatches, draw_negatives

LIKELIHOODS = np.float32([[0.2, 0.3, 0.01], [0.4, 0.001, 0.5], [0.1, 0.1, 0.1]])
IS_REAL = np.array([[True, True, True], [True, True, False], [True, False, False]])
TOKENS = np.int32([[5, 6, 7, 2], [5, 2, 0, 0], [6, 7, 2, 0]])


def loss(**settings):
    return speaker_loss(np.log(LIKELIHOODS), IS_REAL, TOKENS, LossSettings(**settings))


def test_maximum_likelihood_is_equation_2():
    np.testing.assert_allclose(loss(name="ml"), -np.log([0.2, 0.4, 0.1]), rtol=1e-6)


def test_softmax_is_equation_4_over_the_real_negatives():
    np.testing.assert_allclose(loss(name="softmax"), -np.log([0.2 / 0.51, 0.4 / 0.401, 1]), atol=1e-6)


@pytest.mark.parametrize("average_tokens", [False, True])
def test_max_margin_is_equation_6(average_tokens):
    target, negative = np.log(LIKELIHOODS[:, :2]).T / ([4, 2, 3] if average_tokens else 1)
    expected = -(target - 0.7 * np.maximum(0, 1.5 - target + negative) * IS_REAL[:, 1])
    found = loss(name="max_margin", margin=1.5, weight=0.7, average_tokens=average_tokens)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


RECORD = {
    # The target; a true dog and cat; detections of the target, the dog and the cat.
    "box/xywh": tf.constant([[0.0, 0, 9, 9], [20, 0, 9, 9], [40, 0, 9, 9], [1, 0, 9, 9], [21, 0, 9, 9], [41, 0, 9, 9]]),
    "box/category": tf.constant(["dog", "dog", "cat"] * 2),
    "box/is_detected": tf.constant([False] * 3 + [True] * 3),
}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"negatives": "easy_true"}, {1, 2}),
        ({"negatives": "hard_true"}, {1}),
        ({"negatives": "hard_true", "hard_share": 0.5}, {1, 2}),
        ({"negatives": "hard_detected"}, {4}),
    ],
)
def test_negatives_are_of_the_kind_asked_for_and_never_overlap_the_target(settings, expected):
    drawn, is_real = draw_negatives(RECORD, tf.zeros(100, tf.int32), LossSettings(**settings), [1, 2])
    assert set(drawn.numpy().flat) == expected
    assert is_real.numpy().all()


def test_softmax_gets_the_hardest_negatives_first_and_no_more_than_there_are():
    settings = LossSettings(name="softmax", negatives="hard_detected")
    drawn, is_real = draw_negatives(RECORD, tf.constant([0]), settings, [1, 2])
    assert is_real.numpy().tolist() == [[True] * 4 + [False]]
    assert drawn.numpy()[0, :4].tolist() == [4, 5, 1, 2]


def test_mirroring_never_puts_a_direction_on_the_wrong_side(tmp_path):
    said = tuple(Sentence(index, text, "") for index, text in enumerate(["left", "leftmost"] * 20))
    photo = Photo(1, "", "", 100, 50, "train", (Region(1, Box(0, 0, 10, 10), sentences=said),))
    write_records(tmp_path / "shard", [Record(photo, np.zeros(2), np.zeros((1, 2)))])
    words = ["left", "right", "leftmost"]
    (batch,) = SpeakerBatches([tmp_path / "shard"], 2, words, LossSettings(mirror=True), 64)(seed=0)
    texts, is_left = Lexicon(words).decode(batch["tokens"]).numpy(), batch["locations"].numpy()[:, 0, 0] < 0.5
    assert (set(texts[is_left]), set(texts[~is_left])) == ({b"left", b"leftmost"}, {b"right", b"<unknown>"})
