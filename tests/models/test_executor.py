import functools
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.known_classes import Detected, KnownClasses
from deixis.core.limits import MAX_BOXES
from deixis.data.dataset import Box, Photo, Region
from deixis.data.language.class_names import class_names
from deixis.data.phrases.made import class_phrases
from deixis.models.refexp.grounding.view import Candidates
from deixis.models.refexp.language.labels import RELATIONS, ROLES
from deixis.serving.export.saved_model import write_saved_model
from deixis.serving.export.validation import graph_faults

SIZE = (1000, 1000)
AWKWARD = ("left hand", "top", "down", "0", "2", "A", "I", "one", "large vehicle", "men's café", "+", "魚", "pieces")
NAMES = class_names(("shark", "king", "white-bishop", "black-bishop", "bishop", *AWKWARD))
SHARK, KING = np.eye(len(NAMES))[:2]
seeds = st.integers(0, 2**32 - 1)


@functools.cache
def grounder():
    return KnownClasses(NAMES)


def rank(boxes, presence, class_probs, *texts):
    confidences = np.multiply(presence, np.max(class_probs, axis=1, initial=0))
    return grounder().locate(SIZE, grounder().candidates(boxes, class_probs, confidences), texts)


def describe(boxes, class_probs):
    said = grounder().describe(SIZE, grounder().candidates(boxes, class_probs))
    return [text.decode() for text in said.texts[:, 0].numpy()], said.clarity[:, 0]


def squares(*lefts, side=20):
    return [(left, 100, side, side) for left in lefts]


def random_boxes(chance, count):
    return np.c_[chance.uniform(0, 900, (count, 2)), chance.uniform(10, 100, (count, 2))].astype(np.float32)


def meanings(x, y, sides):
    """Each phrase's boxes in a world where it is certain which boxes are sharks and which are kings."""

    def ordered(boxes, key):
        return sorted(boxes, key=key.__getitem__)

    return {
        "the sharks": lambda sharks, kings: sharks,
        "the leftmost shark": lambda sharks, kings: ordered(sharks, x)[:1],
        "the second shark from the top": lambda sharks, kings: ordered(sharks, y)[1:2],
        "the third largest shark": lambda sharks, kings: ordered(sharks, -sides)[2:3],
        "the two rightmost sharks": lambda sharks, kings: ordered(sharks, -x)[:2],
        "the sharks except the lowest": lambda sharks, kings: ordered(sharks, -y)[1:],
        "the leftmost object that is not a shark": lambda sharks, kings: ordered(kings, x)[:1],
        "the sharks left of a king": lambda sharks, kings: [s for s in sharks if any(x[s] < x[k] for k in kings)],
        "the sharks not above a king": lambda sharks, kings: [s for s in sharks if all(y[s] > y[k] for k in kings)],
    }


@given(seeds, st.integers(1, 6))
def test_fits_are_the_sum_over_every_possible_world(seed, count):
    chance = np.random.default_rng(seed)
    x, y, sides = (start + chance.permutation(count) * step for start, step in ((50, 150), (50, 150), (10, 12)))
    sides = 4 * 1.8 ** ((sides - 10) / 12)  # No near ties, by any reading.
    presence, is_shark = chance.choice([0.2, 0.45, 0.7, 1], count), chance.choice([0, 0.25, 0.8, 1], count)
    phrases = meanings(x, y, sides)
    fits, match = np.zeros((len(phrases), count)), np.zeros(len(phrases))
    odds = np.stack([presence * is_shark, presence * (1 - is_shark), 1 - presence])
    for world in map(np.array, itertools.product(range(3), repeat=count)):
        weight = odds[world, range(count)].prod()
        for row, meaning in enumerate(phrases.values()):
            meant = list(meaning(np.flatnonzero(world == 0), np.flatnonzero(world == 1)))
            fits[row, meant] += weight
            match[row] += weight * bool(meant)

    boxes = np.stack([x - sides / 2, y - sides / 2, sides, sides], axis=1)
    answer = rank(boxes, presence, np.outer(is_shark, SHARK) + np.outer(1 - is_shark, KING), *phrases)
    np.testing.assert_allclose(answer["fits"], fits, atol=1e-4)
    if odds[0].max() == 1:  # Else it is capped, since doubts go together.
        np.testing.assert_allclose(answer["match"][:4], match[:4], atol=1e-4)


def test_ordinals_stay_exact_in_a_doubtful_crowd():
    presence = np.random.default_rng(0).uniform(0.1, 1, MAX_BOXES)
    counts, expected = np.ones(1), []
    for chance in presence:
        expected.append(chance * counts[59] if len(counts) > 59 else 0)
        counts = np.convolve(counts, [1 - chance, chance])
    boxes = squares(*range(0, 3 * MAX_BOXES, 3), side=2)
    answer = rank(boxes, presence, [SHARK] * MAX_BOXES, "the 60th shark from the left")
    np.testing.assert_allclose(answer["fits"][0], expected, atol=1e-5)


def test_near_ties_share_the_chance_and_still_match():
    answer = rank(squares(100.1, 100, 500), [1] * 3, [SHARK] * 3, "the leftmost shark", "the topmost shark")
    assert 0.3 < answer["scores"][0, 0] < answer["scores"][0, 1]
    assert answer["scores"][1].min() > 0.2
    assert answer["match"] == pytest.approx([1, 1])


def test_the_box_with_the_leftmost_edge_is_second_to_the_one_with_the_leftmost_centre():
    boxes = [(50, 100, 300, 40), (100, 300, 40, 40), (500, 500, 40, 40)]
    assert rank(boxes, [1] * 3, [SHARK] * 3, "leftmost shark")["scores"][0] == pytest.approx([0.2, 0.8, 0], abs=0.01)


def test_a_superlative_is_evidence_for_a_doubtful_second_object():
    answer = rank(squares(100, 400), [0.4, 0.95], [SHARK] * 2, "the leftmost shark", "the shark")
    assert answer["scores"].argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize(("presence", "class_probs"), [(1, 0.01 * KING + 0.99 * SHARK), (0.1, KING)])
def test_many_faint_boxes_make_no_match(presence, class_probs):
    answer = rank(squares(*range(0, 900, 9)), [presence] * 100, [class_probs] * 100, "the king", "the leftmost king")
    assert answer["match"].max() < 0.11


@given(seeds, st.lists(st.sampled_from([*ROLES, *RELATIONS, "kings", "white", "zzz", "2nd", "three", "0", "the,"])))
def test_any_words_give_chances(seed, words):
    chance = np.random.default_rng(seed)
    count = chance.integers(1, 6)
    boxes = chance.choice([0, 20, 20, 500], (count, 4))  # Ties, twins and boxes with no area.
    text = " ".join(chance.permutation([*words, "shark", "left of", "king"]))
    answer = rank(boxes, chance.choice([0, 0.5, 1], count), chance.dirichlet([0.1] * len(NAMES), count), text)
    assert answer["scores"].sum() == pytest.approx(1, abs=1e-5)
    for name in ("scores", "fits", "match"):
        assert ((answer[name] >= 0) & (answer[name] <= 1 + 1e-6)).all(), name


@given(seeds, st.integers(1, 30), st.integers(1, 6))
def test_descriptions_name_the_class_differ_and_lead_back_to_their_boxes(seed, count, kinds):
    chance = np.random.default_rng(seed)
    boxes, labels = random_boxes(chance, count), chance.choice(chance.choice(len(NAMES), kinds), count)
    if seed % 4 == 0:
        boxes = np.ceil(boxes / 200) * 150  # Rows and columns, and some boxes twice.
    class_probs = 0.98 * np.eye(len(NAMES))[labels] + 0.02 / len(NAMES)
    texts, clarity = describe(boxes, class_probs)
    assert len(set(texts)) == count
    assert all(f" {NAMES[label].singular} " in f"{text} " for label, text in zip(labels, texts, strict=True))
    heard = rank(boxes, np.ones(count), class_probs, *texts)
    assert [text for box, text in enumerate(texts) if heard["scores"][box].argmax() != box] == []
    assert heard["is_understood"].all()
    # Locating also sets aside the boxes that a phrase is plainly false of, so it can only be surer.
    assert np.all(clarity <= heard["scores"].diagonal() + 1e-5)


def test_a_box_that_is_far_on_the_right_side_beats_one_that_is_near_on_the_wrong_side():
    answer = rank(squares(20, 520, 500), np.ones(3), [SHARK, SHARK, KING], "the shark left of the king")
    assert answer["scores"][0, 0] > 0.9


def test_the_plainest_clear_phrase_is_chosen():
    boxes = [(500, 160, 20, 20), *squares(100, 200, 500, 700, 900), (280, 80, 60, 60)]
    assert describe(boxes, [KING] + [SHARK] * 6)[0] == [
        "the king",
        "the leftmost shark",
        "the second shark from the left",
        "the shark closest to the king",
        "the second shark from the right",
        "the rightmost shark",
        "the largest shark",
    ]


@given(seeds, st.integers(1, 20))
def test_phrases_made_from_true_boxes_are_all_answered_among_those(seed, count):
    chance = np.random.default_rng(seed)
    boxes, labels = random_boxes(chance, count), chance.choice([0, 1, 2, 3, 5, 6, 8], count)
    regions = [Region(index, Box(*boxes[index]), NAMES[label].label) for index, label in enumerate(labels)]
    phrases = class_phrases(Photo(seed, "", "", *SIZE, "test", tuple(regions)), NAMES[:-1])
    answer = rank(boxes, np.ones(count), np.eye(len(NAMES))[labels], *(phrase.text for phrase in phrases))
    found = [
        best if match > 0.5 else None for best, match in zip(answer["scores"].argmax(1), answer["match"], strict=True)
    ]
    assert found == [phrase.regions[0].id if phrase.regions else None for phrase in phrases]


def test_an_export_has_only_linked_ops_and_answers_by_itself(tmp_path):
    model = grounder().grounder

    def answer(texts, boxes, num_targets):
        count = tf.shape(boxes)[1]
        class_probs = tf.one_hot(tf.zeros([count], tf.int32), len(NAMES))
        given = Candidates(boxes[0], tf.ones([count]), class_probs)
        view = Detected(tf.zeros([*SIZE, 3], tf.uint8), given)
        said = model.describe(view, given, tf.fill([count], ""), num_targets[0], True)
        return model.locate(view, given, texts[0], False)[0] | {"texts": said.texts[:, 0]}

    signature = tf.function(answer, autograph=False)
    specs = [([None, None], tf.string, "texts"), ([None, None, 4], tf.float32, "boxes"), ([1], tf.int32, "num_targets")]
    traced = {"answer": signature.get_concrete_function(*(tf.TensorSpec(*spec) for spec in specs))}
    write_saved_model(SimpleNamespace(layers=model.layers, tables=model.tables, signatures=traced.copy), tmp_path)
    assert graph_faults(tmp_path) == []

    loaded = tf.saved_model.load(str(tmp_path))

    def call(texts, boxes, targets):
        return loaded.signatures["answer"](
            texts=tf.constant([texts], tf.string),
            boxes=tf.reshape(tf.constant(boxes, tf.float32), [1, len(boxes), 4]),
            num_targets=tf.constant([targets]),
        )

    outputs = call([b"Rightmost shrak\xff", " ?! "], squares(100, 400), 1)
    np.testing.assert_allclose(outputs["scores"], [[0, 1], [0, 0]], atol=1e-5)
    assert outputs["texts"].numpy().tolist() == [b"the leftmost shark"]
    assert call([], squares(100), 0)["scores"].shape == (0, 1)
    empty = call(["the dog"], [], 0)
    assert (empty["scores"].shape, empty["match"][0], empty["unknown_words"][0]) == ((1, 0), 0, "dog")
