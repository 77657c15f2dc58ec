"""The rules of slot filling, on a decoder whose likes are set by hand."""

import numpy as np
import pytest
import tensorflow as tf

from deixis.api.defaults import shipped_model
from deixis.data.language.words import Concept, new_concept
from deixis.models.caption.constrained.decoder import Decoder
from deixis.models.caption.constrained.generator import ConstrainedGenerator
from deixis.models.caption.constrained.grammar import Grammar, WordUsage
from deixis.models.caption.constrained.settings import WINDOWS, ConstrainedSearchSettings
from deixis.models.caption.constrained.tagger import Tagger
from deixis.models.few_shot.background import GaussianMixture, l2_normalize
from deixis.models.few_shot.known import KnownWords
from deixis.models.few_shot.words import TaughtWord, write_taught
from deixis.models.token_ids import END, START, token_ids
from deixis.serving.export.card import TRAINED_WEIGHTS

WORDS = ["a", "two", "teddy", "bear", "bears", "and", "owl", "owls", "an"]
CONCEPTS = [Concept("bear", "bears"), Concept("two"), new_concept("owl")]
BEAR, TWO, OWL, OTTER, SEA_LION = np.eye(5, dtype="f")
FOLLOWERS = {
    "<start>": {"a": 0.6, "two": 0.1, "an": 0.3},
    "a": {"teddy": 0.6, "bear": 0.2, "owl": 0.2},
    "two": {"bear": 0.3, "bears": 0.2, "owls": 0.5},
    "teddy": {"bear": 1},
    **{noun: {"<end>": 0.8, "and": 0.2} for noun in ("bear", "bears", "owl", "owls")},
    "and": {"a": 1},
}


@pytest.fixture(scope="module")
def caption(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captioner")
    Decoder(WORDS, CONCEPTS, width=4).write(folder)
    Tagger(np.eye(3, 5), 20 * np.eye(3, 5), np.zeros(3), np.full(3, -6.0)).write(folder)
    Grammar(after_an=["owl", "owls", "and"], binding=["teddy"], sources={}).write(folder)
    taught = [("otter", "otters", "an", OTTER), ("sea lion", "sea lions", "a", SEA_LION)]
    write_taught(folder, [TaughtWord(*texts, "bear", np.append(20 * look, -6)) for *texts, look in taught])

    ids = token_ids(WORDS) | {"<start>": START, "<end>": END}
    table = np.full((len(WORDS) + 4,) * 2, -30, "f")
    for word, followers in FOLLOWERS.items():
        table[ids[word], [ids[each] for each in followers]] = np.log(list(followers.values()))

    def step(_, token, said, scene, votes, state):
        return tf.gather(table, token) + 5 * tf.nn.relu(votes + 1) * tf.one_hot(ids["two"], len(table)), state

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Decoder, "step", step)
        generator = ConstrainedGenerator(folder, ConstrainedSearchSettings())
        generator.caption.get_concrete_function()
    return lambda vector: {
        k: v[0].numpy() for k, v in generator.caption(np.tile(vector, (1, 1 + len(WINDOWS)))).items()
    }


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (BEAR, {"a teddy bear"}),
        (OWL, {"an owl"}),
        (OTTER, {"an otter"}),
        (OTTER + BEAR, {"an otter"}),
        (SEA_LION, {"a sea lion"}),
        (OTTER + OWL, {"an otter and an owl", "an owl and an otter"}),
        (OTTER + SEA_LION, {"an otter and a sea lion", "a sea lion and an otter"}),
    ],
)
def test_a_new_word_is_said_once_with_its_article_and_outside_its_sources_compounds(caption, shown, expected):
    assert caption(shown)["captions"].decode() in expected


def test_a_taught_word_has_a_plural_and_is_among_the_concepts(caption):
    outputs = caption(SEA_LION + TWO)
    assert (outputs["captions"], set(outputs["concepts"][:2])) == (b"two sea lions", {b"sea lion", b"two"})


def test_the_default_model_names_what_its_own_text_vectors_stand_for():
    trained = shipped_model("caption") / TRAINED_WEIGHTS
    known, scenes, words = (
        KnownWords.read(trained),
        GaussianMixture.read(trained).centres,
        ["giraffe", "pizza", "train"],
    )
    texts = known.vectors[[known.words.index(word) for word in words]]
    features = np.tile(scenes[np.argmax(texts @ l2_normalize(scenes).T, axis=1)], 1 + len(WINDOWS))
    captions = ConstrainedGenerator(trained, ConstrainedSearchSettings()).caption(features)["captions"].numpy()
    assert [word in text.decode() for word, text in zip(words, captions, strict=True)] == [True] * 3


def test_stepping_gives_the_logits_that_training_sees():
    decoder, random = Decoder(WORDS, CONCEPTS, width=4), np.random.default_rng(0)
    for weight in decoder.trainable_weights:
        weight.assign(random.standard_normal(weight.shape))
    tokens, chances, real = np.int32([[4, 7, 4, 7, END]]), np.float32([[0.9, 0.1, 0.3]]), np.zeros(1, "f")
    together = decoder({"tokens": tokens, "chances": chances, "is_synthetic": real})[0]
    state, said = [np.zeros((1, 4), "f")] * 2, np.zeros((1, decoder.size), "f")
    for token, expected in zip([START, *tokens[0, :-1]], together, strict=True):
        said[0, token] += 1
        logits, state = decoder.step(np.int32([token]), said, *decoder.encode(chances, real), state)
        np.testing.assert_allclose(logits[0], expected, atol=1e-4)


def test_usage_tells_kinds_of_object_from_groups_and_finds_compounds():
    sentences = ["a teddy bear on a bed", "a group of dogs by a brown dog", "a dog drinks water", "a brown bed"] * 5
    usage = WordUsage(map(str.split, [*sentences, *["one that is brown"] * 5]))
    nouns = [Concept(word, f"{word}s") for word in ("bear", "bed", "group", "dog", "water")]
    assert usage.kinds(nouns) == ["bear", "bed", "dog"]
    assert ("teddy" in usage.binding(nouns), "brown" in usage.binding(nouns)) == (True, False)
