import random

from deixis.data.dataset import Box, Photo, Region
from deixis.data.phrases.falsehoods import Falsehood, falsehoods
from deixis.data.phrases.structures import plainly, structures

CUPS = (Region(1, Box(10, 40, 15, 15), "cup"), Region(2, Box(35, 40, 15, 15), "cup"))
PHOTO = Photo(1, "", "", 100, 100, "val", (*CUPS, Region(3, Box(75, 40, 20, 15), "jug")))


def test_each_kind_of_falsehood_has_a_true_twin():
    assert list(falsehoods(PHOTO, ["cup", "jug", "apple"], random.Random(0))) == [
        Falsehood("part", "the jug", "the jug with an apple"),
        Falsehood("landmark", "the jug", "the jug next to an apple"),
        Falsehood("negation", "the cup left of the jug", "the cup that is not left of the jug"),
        Falsehood("count", "the two cups", "the three cups"),
    ]


def test_questions_are_put_plainly():
    said = {plainly(each): [region.id for region in each.targets] for each in structures(PHOTO)}
    assert said["all the cups"] == [1, 2]
    assert said["the cup that is not the leftmost"] == [2]
    assert said["the cup closest to the jug"] == [2]
