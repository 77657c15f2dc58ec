"""Wordings, written by a model, and the boxes that they mean in scenes laid out by name."""

import functools

import numpy as np
import pytest

from benchmarks.known_classes import KnownClasses
from deixis.data.language.class_names import class_names

SIZE = (1000, 600)
# Each object's class, centre and size.
SCENE = {
    "f1": ("fish", 60, 300, 40, 30),
    "f2": ("fish", 250, 60, 60, 40),
    "f3": ("fish", 480, 310, 24, 16),
    "f4": ("fish", 700, 420, 150, 70),
    "f5": ("fish", 930, 530, 40, 100),
    "jelly": ("jellyfish", 20, 560, 30, 30),
    "s1": ("shark", 200, 480, 200, 80),
    "s2": ("shark", 560, 150, 120, 50),
    "s3": ("shark", 880, 300, 160, 60),
    "wk": ("white-knight", 380, 220, 40, 60),
    "bk": ("black-knight", 780, 80, 40, 60),
    "wb": ("white-bishop", 120, 130, 40, 80),
    "bb": ("black-bishop", 430, 500, 40, 80),
    "rbc": ("RBC", 600, 540, 50, 50),
    "wbc": ("WBC", 320, 380, 90, 90),
    "p1": ("Platelets", 325, 385, 12, 12),
    "p2": ("Platelets", 960, 40, 12, 12),
    "hand": ("left hand", 850, 180, 40, 40),
    "lv": ("large vehicle", 660, 260, 30, 20),
    "sv": ("small vehicle", 150, 230, 50, 40),
    "top": ("top", 520, 440, 30, 30),
    "two": ("player 2", 690, 40, 30, 30),
    "zero": ("0", 40, 40, 20, 20),
}
LABELS = (*dict.fromkeys(label for label, *_ in SCENE.values()), "bishop", "starfish", "white-queen")
SAID = {"RBC": ["red blood cell"], "WBC": ["white blood cell"]}

ONE_BOX = {
    "f1": """the leftmost fish; LEFT-MOST FISH!; fish, far left; the fish furthest to the left; left fish;
        can you show me the fish on the left-hand side of the picture?; the fish is on the left; the first fish;
        the fish at the left edge; the farthest fish to the left; the fish closest to the left border;
        the leftmost of the fish; the last fish from the right; the fish farthest from the right; the lefmost fihs;
        on the left there is a fish; the fish all the way to the left; the fish left of the white bishop;
        the fish with the white bishop on its right; the fish on the white bishop's left; 5th fish from the right""",
    "f2": """the top fish; the highest fish; uppermost fish; the fish in the top left corner; upper-left fish;
        the second fish from the left; 2nd from left fish; fish #2 from the left; the fish at the back;
        the fish above the white knight; above the white knight is a fish; the fish that is higher than the others;
        the fish farthest from the camera; the fish on the left, up high; the third largest fish""",
    "f3": """the smallest fish; the tiniest little fish; the middle fish; the fish in the centre of the image;
        the fish next to the white knight; the nearest fish to the white knight; next to the white knight, the fish;
        the fish that the white knight is closest to; the least big fish; the shortest fish;
        the fish between the white knight and the top; the leftmost fish to the right of the white knight""",
    "f4": """the largest fish; the big fish; the widest fish; the longest fish; the second to last fish;
        which of the fish is the biggest?; the fish with the largest area; the fish closest to the red cell;
        the fish that is larger than the white cell; the second lowest fish; the largest fish on the right""",
    "f5": """the rightmost fish; the last fish; the last fish on the right; the lowest fish; bottom right fish;
        the tallest fish; the fish in front; the fish nearest the camera; the second-biggest fish;
        the next largest fish; the fish farthest from the white bishop; the tallest fish below a shark""",
    "jelly": "jellyfish; the jelly fish; the jelyfish; the leftmost object; the thing in the bottom left corner",
    "s1": "the biggest of the three sharks; the largest animal; the shark closest to the leftmost fish",
    "s2": """the shark between the two knights; the smallest shark that is not on the left;
        the shark above the smallest fish and left of the black knight""",
    "s3": "the second shark from the top; from the top, the second shark; the third shark",
    "wk": """the white knight; white-knight; the knight that is white; knight (white); the left knight;
        the knight that isn't black; the knight next to the smallest fish is white; the light horse""",
    "bk": "the topmost black one; the rightmost black piece; the black piece that is not a bishop",
    "wb": "the leftmost bishop; the highest white piece",
    "bb": "the lower bishop; the bishop that is not the leftmost",
    "rbc": "the red blood cell; RBC; red cell; the cell that is red; the smaller cell; the rightmost blood cell",
    "wbc": "the wbc; the white cell; the cell that is not red",
    "p1": "the platelet inside the white cell; the platelet on the wbc; the leftmost platlet",
    "p2": "the platelet that is not in the white cell; the platelet far from the wbc",
    "hand": "the left hand; the hand; the left hand on the right",
    "lv": "the large vehicle; the smallest vehicle",
    "sv": "the small vehicle; the largest vehicle; the left vehicle",
    "top": "the top; the topmost top",
    "two": "player 2; the player",
    "zero": "the 0",
}
SETS = {
    "all the sharks": "s1 s2 s3",
    "every fish": "f1 f2 f3 f4 f5",
    "fishes": "f1 f2 f3 f4 f5",
    "both knights": "wk bk",
    "the bishops": "wb bb",
    "the black ones": "bk bb",
    "cells": "rbc wbc",
    "Platelets": "p1 p2",
    "the two leftmost fish": "f1 f2",
    "the top 3 largest fish": "f4 f5 f2",
    "the first two sharks from the right": "s3 s2",
    "the sharks on the right": "s2 s3",
    "all fish left of the white knight": "f1 f2",
    "all fish not left of the white knight": "f3 f4 f5",
    "the two fish closest to the red cell": "f4 f3",
    "sharks and knights": "s1 s2 s3 wk bk",
    "black and white bishops": "wb bb",
    "all sharks but the leftmost": "s2 s3",
    "all animals except the largest shark": "f1 f2 f3 f4 f5 jelly s2 s3",
    "the white pieces that are not knights or cells": "wb",
}
NOTHING = (
    "the starfish",
    "the white queen",
    "the black queen",
    "the fourth shark",
    "the shark left of the jellyfish",
    "the four sharks",
)
NOTHING += ("the jellyfish on the right", "the jellyfish next to the black knight", "the jellyfish next to a starfish")
NOT_UNDERSTOOD = {
    "the dog": "dog",
    "the leftmost dog": "dog",
    "the dog next to the shark": "dog",
    "the tail of the shark": "tail",
    "the shark's tail": "tail",
    "the dish": "dish",
    "el tiburón": "el tiburon",
    "please": "please",
    "it": "it",
    "the shark " + "please " * 62 + "on the right": "on the right",
}
PARTLY_KNOWN = {
    "the leftmost striped fish": ("f1", "striped"),
    "the fish sleeping on the left": ("f1", "sleeping"),
    "the largest shark near the rock": ("s1", "rock"),
    "the leftmost shark chasing the largest fish": ("s1", "chasing"),
    "the leftmost red platelet": ("p1", "red"),
}
READINGS = {
    "Could you point out the 2nd shark, counting from the top?": "the second shark from the top",
    "how many sharks are not next to a knight": "each shark that is not next to a white knight or black knight",
    "the two biggest fish": "the 2 largest fish",
    "all sharks but the leftmost": "each shark but the leftmost one",
    "the fish between the white knight and the top": "the fish that is between a white knight and a top",
    "the shark above the fish that is left of the jellyfish": (
        "the shark that is above (a fish that is left of a jellyfish)"
    ),
}


@functools.cache
def grounder():
    return KnownClasses(class_names(LABELS, SAID))


def ask(text):
    boxes = [(x - width / 2, y - height / 2, width, height) for _, x, y, width, height in SCENE.values()]
    class_probs = np.eye(len(LABELS))[[LABELS.index(label) for label, *_ in SCENE.values()]]
    outputs = grounder().locate(SIZE, grounder().candidates(boxes, class_probs), [text])
    answer = {name: output[0] for name, output in outputs.items()}
    fitting = {name for name, chance in zip(SCENE, answer["fits"], strict=True) if chance >= 0.5}
    return answer | {"best": list(SCENE)[answer["scores"].argmax()], "fitting": fitting}


@pytest.mark.parametrize(
    ("text", "box"), [(text.strip(), box) for box, texts in ONE_BOX.items() for text in texts.split(";")]
)
def test_a_phrase_for_one_box(text, box):
    answer = ask(text)
    assert (answer["best"], answer["is_understood"], answer["is_plural"]) == (box, True, False)
    assert answer["match"] > 0.5


@pytest.mark.parametrize("text", SETS)
def test_a_phrase_for_several(text):
    answer = ask(text)
    assert (answer["fitting"], answer["is_understood"], answer["is_plural"]) == (set(SETS[text].split()), True, True)


@pytest.mark.parametrize("text", NOTHING)
def test_a_phrase_for_nothing_here(text):
    answer = ask(text)
    assert answer["is_understood"]
    assert answer["match"] < 0.1


@pytest.mark.parametrize("text", NOT_UNDERSTOOD)
def test_what_is_not_understood_is_named_and_gets_no_answer(text):
    answer = ask(text)
    assert answer["unknown_words"].decode() == NOT_UNDERSTOOD[text]
    assert not answer["is_understood"]
    assert (answer["fitting"], answer["match"]) == (set(), 0)


@pytest.mark.parametrize("text", PARTLY_KNOWN)
def test_the_rest_of_such_a_phrase_still_ranks_the_boxes(text):
    answer, (box, word) = ask(text), PARTLY_KNOWN[text]
    assert answer["best"] == box
    assert word in answer["unknown_words"].decode().split()
    assert answer["match"] == 0


@pytest.mark.parametrize("text", READINGS)
def test_the_reading_is_the_program_in_plain_english(text):
    assert ask(text)["reading"].decode() == READINGS[text]
