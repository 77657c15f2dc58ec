import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax, softmax

from deixis.data.dataset import Box, DetectedBox, Photo
from deixis.data.stored.records import Record
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.mmi import grounder as grounder_module
from deixis.models.refexp.mmi.grounder import MmiGrounder, RecordReader, posterior
from deixis.models.refexp.mmi.settings import LossSettings, SpeakerSettings
from deixis.models.refexp.mmi.speaker import Speaker, locate_in_photo
from deixis.models.refexp.mmi.storage import TrainedSpeaker
from deixis.models.settings import SearchSettings
from deixis.models.token_ids import END, PAD, START, UNKNOWN

WORDS = ["the", "red", "blue", "ball"]
SETTINGS = SpeakerSettings(embedding_size=5, hidden_size=6)


@pytest.fixture
def speaker():
    speaker = Speaker(SETTINGS, len(WORDS) + 4, feature_size=7, last_layer_size=3)
    random = np.random.default_rng(0)
    for weight in speaker.trainable_weights:
        weight.assign(random.normal(0, 0.6, weight.shape))
    return speaker


@pytest.fixture
def batch():
    random = np.random.default_rng(1)
    return {
        "photo": random.normal(size=(2, 7)).astype("float32"),
        "regions": random.normal(size=(2, 3, 7)).astype("float32"),
        "locations": random.uniform(size=(2, 3, 5)).astype("float32"),
        "tokens": np.int32([[4, 5, 7, END], [6, END, PAD, PAD]]),
    }


def test_equals_a_stock_lstm_that_gets_word_and_visual_vector_at_every_step(speaker, batch):
    weights = {name: weight.numpy() for name, weight in speaker.named_weights().items()}
    stock = keras.layers.LSTM(6, return_sequences=True)
    stock.build((None, None, sum(len(weights[f"{part}_kernel"]) for part in ("word", "photo", "region"))))
    kernel = np.concatenate([weights["word_kernel"], weights["photo_kernel"], weights["region_kernel"]])
    stock.set_weights([kernel, weights["recurrent_kernel"], weights["gate_bias"]])

    expected = np.zeros((2, 3))
    for row, region in np.ndindex(2, 3):
        tokens = [token for token in batch["tokens"][row] if token != PAD]
        cnn = np.stack([batch["photo"][row], batch["regions"][row, region]]) @ weights["last_layer_kernel"]
        visual = np.concatenate([*(cnn + weights["last_layer_bias"]), batch["locations"][row, region]])
        inputs = np.stack([np.concatenate([weights["embeddings"][t], visual]) for t in [START, *tokens[:-1]]])
        logits = stock(inputs[None]).numpy()[0] @ weights["next_word_kernel"] + weights["next_word_bias"]
        expected[row, region] = log_softmax(logits, axis=1)[range(len(tokens)), tokens].sum()
    np.testing.assert_allclose(speaker(batch), expected, rtol=1e-4)


def test_location_is_corners_and_area_as_shares_of_the_photo():
    found = locate_in_photo(np.float32([[20, 10, 100, 40]]), np.float32([200, 100]))
    np.testing.assert_allclose(found, [[0.1, 0.1, 0.6, 0.5, 0.2]], rtol=1e-6)


def test_a_spoken_sentence_has_the_probability_that_listening_gives_it(speaker, batch, monkeypatch):
    monkeypatch.setattr(grounder_module, "PAIRS_AT_ONCE", 6)  # Two texts at a time.
    grounder = MmiGrounder(speaker, WORDS, SearchSettings(max_words=4))
    visual = speaker.encode(batch["photo"], batch["regions"], batch["locations"])[0]
    texts, log_probs = grounder.speak(visual)
    heard, _ = grounder.log_likelihoods(visual, texts)
    np.testing.assert_allclose(np.diag(heard), log_probs, rtol=1e-4)


def test_sentences_that_share_their_first_words_score_as_they_do_in_training(speaker, batch):
    grounder = MmiGrounder(speaker, WORDS, SearchSettings())
    visual = speaker.encode(batch["photo"], batch["regions"], batch["locations"])[0]
    texts = tf.constant(["the red ball", "the", "", "the blue ball", "okapi ball", "the red ball", "red the red"])
    expected = speaker.log_probs(visual[None], grounder.lexicon.encode(texts))
    np.testing.assert_allclose(grounder.log_likelihoods(visual, texts)[0], expected, rtol=1e-4)
    assert grounder.log_likelihoods(visual[:0], texts)[0].shape == [7, 0]
    assert grounder.log_likelihoods(visual, texts[:0])[0].shape == [0, 3]


def test_a_sentence_that_never_ends_is_cut_at_its_likeliest_end(speaker, batch):
    speaker.next_word.bias[END].assign(-30.0)
    grounder = MmiGrounder(speaker, WORDS, SearchSettings(max_words=12))
    visual = speaker.encode(batch["photo"], batch["regions"], batch["locations"])[0]
    texts, log_probs = grounder.speak(visual)
    assert grounder.speak(visual[:0])[0].shape == [0]
    assert all(1 <= len(text.split()) <= 3 for text in texts.numpy())
    np.testing.assert_allclose(np.diag(grounder.log_likelihoods(visual, texts)[0]), log_probs, rtol=1e-4)


def test_equation_1_weighs_likelihoods_by_the_prior():
    likelihoods, priors = np.float32([[0.2, 0.1, 0.05]]), np.float32([0.1, 0.9, 0.5])
    expected = likelihoods * priors / (likelihoods * priors).sum()
    np.testing.assert_allclose(posterior(np.log(likelihoods), priors), expected, rtol=1e-5)
    np.testing.assert_allclose(posterior(np.log(likelihoods), np.ones(3, "f")), softmax(np.log(likelihoods)), rtol=1e-5)


def test_lexicon_ends_sentences_and_names_unknown_words():
    lexicon, texts = Lexicon(WORDS), tf.constant(["The RED ball!", "", "okapi ball"])
    assert lexicon.encode(texts).numpy().tolist() == [[4, 5, 7, END], [END, PAD, PAD, PAD], [UNKNOWN, 7, END, PAD]]
    assert lexicon.unknown_words(texts).numpy().tolist() == [b"", b"", b"okapi"]


def test_a_stored_speaker_comes_back_and_grows_without_forgetting(speaker, batch, tmp_path):
    TrainedSpeaker(speaker, WORDS, LossSettings(), "vgg16").save(tmp_path)
    loaded = TrainedSpeaker.load(tmp_path)
    np.testing.assert_array_equal(loaded.speaker(batch), speaker(batch))

    grown = loaded.grown([*WORDS, "okapi"], SETTINGS)
    assert grown.next_word.units == speaker.next_word.units + 1
    grown.next_word.bias[-1].assign(-1e9)
    np.testing.assert_allclose(grown(batch), speaker(batch), rtol=1e-5)


def test_the_prior_over_detected_boxes_can_be_their_confidence(speaker):
    twins = (DetectedBox(Box(0, 0, 5, 5), confidence=0.3), DetectedBox(Box(0, 0, 5, 5), confidence=0.9))
    record = Record(Photo(1, "", "", 10, 10, "val", detections=twins), np.ones(7, "f"), np.ones((2, 7), "f"))
    grounder = MmiGrounder(speaker, WORDS, SearchSettings())
    for prior, expected in (("uniform", [0.5, 0.5]), ("confidence", [0.25, 0.75])):
        _, scores = RecordReader(grounder, record, prior).rank(["the ball"], among_detected=True)
        np.testing.assert_allclose(scores, [expected], rtol=1e-4)
