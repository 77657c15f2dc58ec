import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

from deixis.data.language.words import Concept, new_concept
from deixis.models.caption.dcc.batches import ConceptLabeller
from deixis.models.caption.dcc.generator import DccGenerator
from deixis.models.caption.dcc.model import Captioner, concept_loss
from deixis.models.caption.dcc.settings import CaptionSearchSettings, TransferSettings
from deixis.models.caption.dcc.transfer import transfer_words
from deixis.models.token_ids import END, START, token_ids

WORDS = ["a", "giraffe", "giraffes", "zebra", "zebras"]
IDS = token_ids(WORDS)
CONCEPTS = [Concept("giraffe", "giraffes"), new_concept("zebra")]
FEATURES = np.float32([[0.3, -1, 2]])


@pytest.fixture
def captioner():
    captioner, random = Captioner(WORDS, CONCEPTS, feature_size=3, width=4), np.random.default_rng(0)
    for weight in captioner.trainable_weights:
        weight.assign(random.normal(0, 0.5, weight.shape))
    return captioner


def test_logits_are_equation_1(captioner, tmp_path):
    captioner.write(tmp_path)
    w = {
        name: v.numpy()
        for name, v in (captioner.classifier.named_weights() | captioner.language.named_weights()).items()
    }
    f_i = expit(FEATURES @ w["concept_kernel"] + w["concept_bias"])
    embedded = w["embeddings"][START]
    admit, _, candidate, emit = np.split(embedded @ w["word_kernel"] + w["gate_bias"], 4)
    f_l = np.concatenate([embedded, expit(emit) * np.tanh(expit(admit) * np.tanh(candidate))])
    expected = f_i @ captioner.image_words.kernel.numpy() + f_l @ w["language_kernel"] + w["word_bias"]
    found = Captioner.read(tmp_path)({"features": FEATURES, "tokens": np.int32([[4, END]])})
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)


def test_plural_is_transferred_from_plural(captioner):
    transfer_words(captioner, captioner.language, {"zebra": "giraffe"}, TransferSettings(logit_boost=2))
    columns = captioner.language.next_word.kernel.numpy().T
    np.testing.assert_array_equal(columns[IDS["zebra"]], columns[IDS["giraffe"]])
    np.testing.assert_array_equal(columns[IDS["zebras"]], columns[IDS["giraffes"]])
    assert captioner.concept_boost.numpy().tolist() == [0, 2]


@pytest.mark.parametrize(("once", "zebras"), [(False, 3), (True, 1)])
def test_no_word_comes_twice_in_a_row_and_a_new_one_may_be_held_to_once(captioner, once, zebras):
    bias = np.zeros(9, "float32")
    bias[[IDS["zebra"], IDS["zebras"], END]] = 40, 20, -40
    captioner.language.next_word.bias.assign(bias)
    search = CaptionSearchSettings(beam_width=1, max_words=4, new_words_once=once)
    words = DccGenerator(captioner, search).caption(FEATURES)["captions"].numpy()[0].decode().split()
    assert all(first != second for first, second in zip(words, words[1:], strict=False))  # noqa: RUF007
    assert sum(word.startswith("zebra") for word in words) == zebras


def test_a_folders_photo_says_nothing_about_other_concepts():
    label, logits = ConceptLabeller(CONCEPTS), np.float32([[3.0, -1.0]])
    paired = label(tf.constant(["Two GIRAFFES.", "a tree"]), tf.constant(""))
    folder = label(tf.constant([], tf.string), tf.constant("zebra"))
    losses = [float(concept_loss(logits, each["labels"][None], each["is_known"][None])[0]) for each in (paired, folder)]
    assert losses == pytest.approx([-np.log(expit(3)) - np.log(1 - expit(-1)), -np.log(expit(-1))], rel=1e-5)
