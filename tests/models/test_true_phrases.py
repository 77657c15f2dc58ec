import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.claims import Thing, is_true
from deixis.data.dataset import Box
from deixis.models.refexp.grounding.describer import Describer
from deixis.models.refexp.grounding.knowledge import BoxNouns, Qualifiers, Spoken, knowledge_of_nouns
from tests.models.test_executor import NAMES, SIZE, random_boxes, rank, seeds

describer = functools.cache(Describer)


def phrases(boxes, supplied, own=None, **more):
    boxes, known = (
        np.float32(boxes).reshape(-1, 4),
        knowledge_of_nouns(tf.constant(supplied, tf.string), own)._replace(**more),
    )
    return describer().phrases(boxes, np.float32(SIZE), known, len(boxes), False)


def texts_of(said):
    return [[text.decode() for text in row if text] for row in said.texts.numpy()]


def at(x, y=0.5, side=40):
    return x * SIZE[0] - side / 2, y * SIZE[1] - side / 2, side, side


@given(seeds, st.integers(0, 14), st.integers(1, 5))
def test_every_phrase_is_true_and_the_parser_reads_it_as_it_was_meant(seed, count, kinds):
    chance = np.random.default_rng(seed)
    boxes, labels = random_boxes(chance, count), chance.choice([0, 1, 2, 3, 13][:kinds], count)
    things = [Thing(NAMES[label].singular, Box(*box)) for label, box in zip(labels, boxes.tolist(), strict=True)]
    said = phrases(boxes, [thing.noun for thing in things])
    told = [(box, n, text) for box, texts in enumerate(texts_of(said)) for n, text in enumerate(texts)]
    assert [text for box, _, text in told if not is_true(text, box, things, SIZE)] == []
    if told:
        heard = rank(boxes, np.ones(count), np.eye(len(NAMES))[labels], *(text for *_, text in told))
        assert [
            each for each, is_understood in zip(told, heard["is_understood"], strict=True) if not is_understood
        ] == []
        # Locating also sets aside the boxes that a phrase is plainly false of, so it can only be surer.
        for (box, n, _), scores in zip(told, heard["scores"], strict=True):
            assert scores[box] >= said.scores[box, n, box] - 1e-4
            assert np.all(np.delete(scores - said.scores[box, n], box) <= 0.05)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("the second cup from the left", True),
        ("the second cup from the top", False),
        ("the cup", False),
        ("the leftmost cup", False),
        ("the leftmost cup in the bottom half", True),
        ("the cup on the left", False),
        ("the cup in the bottom left", True),
        ("the largest cup", True),
        ("the larger cup", False),
        ("the second smallest cup", False),
        ("the cup next to the pot", True),
        ("the cup below the pot", True),
        ("the cup to the left of the pot", False),
        ("the cup farthest from the pot", False),
        ("the cup closest to the lid", False),
        ("the mug", None),
    ],
)
def test_the_checker_of_claims(text, truth):
    boxes = [(30, 70, 20, 20), (0, 0, 10, 10), (80, 10, 10, 10), (35, 55, 10, 10)]
    things = [Thing(noun, Box(*box)) for noun, box in zip(["cup"] * 3 + ["pot"], boxes, strict=True)]
    assert is_true(text, 0, things, (100, 100)) is truth


def test_kinds_take_turns_and_twins_get_nothing():
    said = phrases(
        [at(0.1, side=80), at(0.8), at(0.1 + 70 / SIZE[0]), at(0.5), at(0.5)], ["étau", "étau", "nut", "x", "x"]
    )
    assert texts_of(said)[0][:3] == ["the étau next to the nut", "the leftmost étau", "the larger étau"]
    assert said.kinds[0, :3].numpy().tolist() == [b"relation", b"place", b"size"]
    assert texts_of(said)[2][:2] == ["the nut", "the nut on the left"]
    assert texts_of(said)[3:] == [[], []]


def test_a_name_that_ends_another_is_not_clear_alone():
    assert texts_of(phrases([at(0.2), at(0.8)], ["dog", "hot dog"]))[0][0] == "the leftmost dog"


def test_the_model_names_what_the_user_does_not_and_adds_what_it_knows():
    boxes, same = [at(0.2), at(0.5), at(0.8)], np.float32([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    own, first = BoxNouns(tf.constant(["car", "car", "tree"]), same), np.float32([[1, 0, 0]])
    red = Qualifiers(tf.constant(["red "]), tf.constant([""]), tf.ones([1]), first, first > 0)
    spoken = Spoken(tf.constant([[""], ["shiny car"], [""]]), np.float32([[[0, 1, 0]]] * 3))
    said = phrases(boxes, ["", "", ""], own, qualifiers=red, spoken=spoken)
    assert [texts[0] for texts in texts_of(said)] == ["the red car", "shiny car", "the tree"]
    texts = texts_of(phrases(boxes, ["bus", "van", ""], own))
    assert [each[0] for each in texts] == ["the bus", "the van", "the tree"]


def test_nothing_is_farthest_from_what_it_lies_on():
    cups = [at(0.5), at(0.9)]
    on_it, off_it = (phrases([*cups, at(0.5, side=side)], ["cup", "cup", "table"]) for side in (SIZE[0], 60))
    assert ["the cup farthest from the table" in texts_of(said)[1] for said in (on_it, off_it)] == [False, True]
