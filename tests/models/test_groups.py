"""Instructions about things whose classes are only their colours, on a table that is drawn here."""

import functools

import pytest

from benchmarks.known_classes import KnownClasses
from deixis.data.language.class_names import class_names

TABLE = """
    g . . . . . . . y . . .
    . . . . . . . y g y . .
    . b b b . . . . y . . .
    . . . r . . . . . . . b
    . . . . . . . . . . . .
    r . g . . . r . b g b .
"""
COLOURS = {"g": "green", "y": "yellow", "b": "blue", "r": "red"}
CELLS = {
    (x, y): cell for y, row in enumerate(TABLE.split("\n")[1:]) for x, cell in enumerate(row.split()) if cell != "."
}


@functools.cache
def grounder():
    return KnownClasses(class_names(list(COLOURS.values())))


def ask(text):
    boxes, class_probs = (
        [(30 * x, 30 * y, 29, 29) for x, y in CELLS],
        [[c == own for c in COLOURS] for own in CELLS.values()],
    )
    outputs = grounder().locate((360, 180), grounder().candidates(boxes, class_probs), [text])
    return {name: part[0] for name, part in outputs.items()}


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("Pick up the green cube that is surrounded by yellow ones.", (8, 1)),
        ("Grab the green block between two blue ones", (9, 5)),
        ("There are three blue blocks close together on your left. Take the middle one.", (2, 2)),
        ("the rightmost of the three blue blocks on the left", (3, 2)),
        ("the blue block that is touching a red one", (3, 2)),
        ("the blue cube that is all by itself", (11, 3)),
        ("the yellow block closest to you", (8, 2)),
        ("the green block farthest from me", (0, 0)),
        ("the green block next to the red block that is furthest left", (2, 5)),
        ("Find the leftmost red block. Now take the green one closest to it.", (2, 5)),
        ("the second red block from the left in the bottom row", (6, 5)),
        ("the blue block that has a red block below it", (3, 2)),
    ],
)
def test_an_instruction(text, cell):
    answer = ask(text)
    assert list(CELLS)[answer["scores"].argmax()] == cell, answer["reading"]
    assert answer["match"] > 0.5, (answer["reading"], answer["unknown_words"])


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("all the red or green blocks in the bottom row", {(0, 5), (2, 5), (6, 5), (9, 5)}),
        ("how many blue blocks are touching a green one?", {(8, 5), (10, 5)}),
        ("the two red blocks nearest to me", {(0, 5), (6, 5)}),
    ],
)
def test_a_set(text, cells):
    answer = ask(text)
    assert {cell for cell, fit in zip(CELLS, answer["fits"], strict=True) if fit >= 0.5} == cells, answer["reading"]


@pytest.mark.parametrize("text", ["the yellow block touching a red one", "the red block between two yellow ones"])
def test_a_false_instruction_matches_nothing(text):
    answer = ask(text)
    assert answer["is_understood"]
    assert answer["match"] < 0.2


def test_another_noun_than_the_subjects_is_no_block():
    assert ask("the red block next to the lamp")["unknown_words"] == b"lamp"
