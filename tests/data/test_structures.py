import random

from deixis.data.dataset import Box, Photo, Region
from deixis.data.phrases.falsehoods import recoloured
from deixis.data.phrases.structures import structures


def photo_of(*things):
    regions = tuple(Region(number, Box(*box), name) for number, (name, *box) in enumerate(things))
    return Photo(0, "", "", 100, 100, "val", regions)


def answers(photo, noun):
    return {
        (each.key, *each.landmarks): [region.id for region in each.targets]
        for each in structures(photo)
        if each.noun == noun
    }


def test_three_cups_in_a_row_beside_a_laptop():
    cups = [("cup", 5, 50, 10, 10), ("cup", 25, 50, 10, 10), ("cup", 80, 45, 20, 20)]
    assert answers(photo_of(*cups, ("laptop", 55, 45, 20, 20)), "cup") == {
        ("name",): [0, 1, 2],
        ("all",): [0, 1, 2],
        ("leftmost",): [0],
        ("rightmost",): [2],
        ("middle",): [1],
        ("nth_from_left",): [1],
        ("nth_from_right",): [1],
        ("two_leftmost",): [0, 1],
        ("two_rightmost",): [2, 1],
        ("all_but_leftmost",): [1, 2],
        ("largest",): [2],
        ("all_but_largest",): [0, 1],
        ("all_left_of", "laptop"): [0, 1],
        ("right_of", "laptop"): [2],
        ("farthest_from", "laptop"): [0],
    }


def test_a_near_tie_makes_no_question_and_a_wrong_side_a_false_one():
    photo = photo_of(("cup", 10, 10, 10, 10), ("cup", 14, 14, 11, 11), ("dog", 60, 10, 20, 20))
    assert answers(photo, "cup") == {("name",): [0, 1], ("all",): [0, 1], ("right_of", "dog"): []}


def test_a_speck_is_no_target_but_counts_among_its_kind():
    photo = photo_of(("cup", 0, 0, 2, 2), ("cup", 50, 0, 20, 20))
    found = {each.key: each for each in structures(photo)}
    assert "leftmost" not in found
    assert "rightmost" in found


def test_a_wrong_colour_is_one_that_nobody_used_of_the_photo():
    texts = ["Red cup", "blue and green kite", "yellow white black pink brown"]
    assert list(recoloured(texts, random.Random(0))) == [("red cup", "purple cup")]
