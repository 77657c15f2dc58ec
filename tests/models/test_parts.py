"""Parts and their owners: what is learnt from the boxes, and what the phrases about them mean."""

import functools

import numpy as np
import pytest

from benchmarks.known_classes import KnownClasses
from deixis.data.dataset import Box, Photo, Region
from deixis.data.language.class_names import class_names
from deixis.models.refexp.grounding.parts import learn_parts, read_parts, write_parts

LABELS = ("person", "helmet", "head", "safety_clothes", "forklift")
SIZE = (1000, 500)


def dressed(name, left, top, height, worn):
    """A person and their parts, by name."""
    width = 0.4 * height
    parts = {
        "helmet": (left + 0.3 * width, top, 0.4 * width, 0.15 * height),
        "head": (left + 0.3 * width, top, 0.4 * width, 0.17 * height),
        "safety_clothes": (left, top + 0.2 * height, width, 0.4 * height),
        "carried": (left, top + 0.55 * height, 0.4 * width, 0.15 * height),
    }
    labels = {part: "helmet" if part == "carried" else part for part in worn}
    return {name: ("person", (left, top, width, height))} | {
        f"{name}'s {part}": (labels[part], parts[part]) for part in worn
    }


# Cy stands behind Bo, so that Cy's box holds Bo's helmet too.
SCENE = dressed("ann", 20, 100, 300, ["helmet", "safety_clothes"]) | dressed("bo", 300, 110, 300, ["helmet"])
SCENE |= dressed("cy", 280, 60, 320, []) | dressed("di", 600, 100, 300, ["head", "carried", "safety_clothes"])
SCENE |= {"spare": ("helmet", (900, 20, 50, 45)), "forklift": ("forklift", (740, 200, 200, 250))}
PAINT = {
    "ann's helmet": (210, 25, 25),
    "bo's helmet": (240, 215, 30),
    "di": (30, 60, 200),
    "di's safety_clothes": (30, 60, 200),
}


def training_photos():
    chance = np.random.default_rng(0)
    for number in range(30):
        worn = ["helmet" if number % 3 else "head", "safety_clothes", *["carried"] * (number == 3)]
        things = dressed("one", *chance.uniform(50, 200, 3), worn) | {"far": ("forklift", (700, 100, 200, 200))}
        regions = [
            Region(i, Box(*box + chance.normal(0, 1, 4)), label) for i, (label, box) in enumerate(things.values())
        ]
        yield Photo(number, "", "", *SIZE, "train", tuple(regions))


@functools.cache
def locator():
    return KnownClasses(class_names(LABELS), learn_parts(training_photos(), LABELS))


def painted(scene):
    """Each box in its colour, if it has one, on grey."""
    photo = np.full((*SIZE[::-1], 3), 128, np.uint8)
    for name in (name for name in scene if name in PAINT):
        x, y, width, height = np.int32(scene[name][1])
        photo[y : y + height, x : x + width] = PAINT[name]
    return photo


def candidates(scene):
    return locator().candidates(
        [box for _, box in scene.values()], [np.equal(LABELS, label) for label, _ in scene.values()]
    )


def described(scene, given=None):
    """`given` are the boxes to describe, and the detector sees the whole scene."""
    given = given or scene
    said = locator().describe(painted(scene), candidates(given), candidates(scene))
    return dict(zip(given, map(bytes.decode, said.texts[:, 0].numpy()), strict=True))


def ask(text, scene=SCENE, asked=None, labels=LABELS):
    boxes = np.float32([box for _, box in scene.values()])
    class_probs = np.float32([[name == label for name in labels] for label, _ in scene.values()])
    asked = asked or locator()
    outputs = asked.locate(painted(scene), asked.candidates(boxes, class_probs), [text])
    answer = {name: part[0] for name, part in outputs.items()}
    return answer | {"fitting": {name for name, fit in zip(scene, answer["fits"], strict=True) if fit >= 0.5}}


def test_only_classes_that_lie_in_others_are_parts_and_a_carried_one_does_not_move_their_place(tmp_path):
    parts = learn_parts(training_photos(), LABELS)
    assert [(LABELS[each.owner], LABELS[each.part]) for each in parts] == [("person", name) for name in LABELS[1:4]]
    assert parts[0].place == pytest.approx([0.5, 0, 0.15, np.log(0.4)], abs=0.03)
    assert read_parts(tmp_path) == []
    write_parts(parts, tmp_path)
    assert read_parts(tmp_path) == parts


@pytest.mark.parametrize(
    ("texts", "names"),
    [
        ("people with a helmet; workers wearing hard hats; who has a helmet on?", "ann, bo"),
        ("people without a helmet; people with no helmet; people not wearing a helmet", "cy, di"),
        ("Is anyone missing a hard hat?; everybody who doesn't have a helmet on", "cy, di"),
        ("people in safety clothes; workers in vests", "ann, di"),
        ("people with safety clothes but no helmet; the person holding a helmet", "di"),
        ("people with a helmet or safety clothes", "ann, bo, di"),
        ("people with neither a helmet nor safety clothes; the leftmost worker not wearing a hard hat", "cy"),
        ("the helmet of the leftmost person; the leftmost person's helmet", "ann's helmet"),
        ("the head of the person next to the forklift", "di's head"),
        ("the person with the red helmet; who is wearing a red hard hat?", "ann"),
        ("the helmet that is yellow", "bo's helmet"),
        ("the red or yellow helmets", "ann's helmet, bo's helmet"),
        ("the person in blue", "di"),
        ("the people who are not in blue", "ann, bo, cy"),
        ("how many workers are there; count the people; the four people", "ann, bo, cy, di"),
    ],
)
def test_who_has_what(texts, names):
    for text in texts.split("; "):
        answer = ask(text)
        assert answer["fitting"] == set(names.split(", ")), (text, answer["reading"], answer["unknown_words"])
        assert answer["match"] > 0.5
        assert not answer["rivals"].any()


def test_where_everyone_wears_one_nobody_is_without():
    scene = dressed("ann", 20, 100, 300, ["helmet"]) | dressed("bo", 60, 90, 300, ["helmet"])
    for text in ("people without a helmet", "the worker not wearing a hard hat"):
        answer = ask(text, scene)
        assert answer["is_understood"]
        assert answer["match"] < 0.2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("the person crouching", "crouching"),
        ("the person next to the ladder", "ladder"),
        ("people without gloves", "gloves"),
    ],
)
def test_what_the_classes_cannot_tell_is_not_answered(text, words):
    answer = ask(text)
    assert answer["unknown_words"].decode() == words
    assert answer["fitting"] == set()


def test_a_count_that_is_too_low_asks_which_ones_and_one_too_high_finds_none():
    assert ask("the two people")["rivals"].sum() == 4
    assert ask("the five people")["match"] < 0.1


def test_a_class_that_is_a_negation_is_not_negated_twice():
    labels = ["person", "helmet", "no-helmet"]
    asked = KnownClasses(class_names(labels))
    scene = dressed("ann", 20, 100, 300, ["helmet"]) | dressed("bo", 500, 100, 300, ["head"])
    scene["bo's head"] = ("no-helmet", scene["bo's head"][1])
    assert ask("people with no helmet", scene, asked, labels)["fitting"] == {"bo"}
    assert ask("the helmets", scene, asked, labels)["fitting"] == {"ann's helmet"}
    assert ask("the leftmost no helmet", scene, asked, labels)["fitting"] == {"bo's head"}


def test_a_faint_helmet_counts_where_helmets_belong_and_nowhere_else():
    scene = dressed("ann", 20, 100, 300, ["helmet", "safety_clothes"]) | {"spare": SCENE["spare"]}
    boxes = np.float32([box for _, box in scene.values()])
    class_probs = np.float32([[name == label for name in LABELS] for label, _ in scene.values()])
    texts, confidences = ["the helmets", "people without a helmet"], np.float32([0.9, 0.2, 0.9, 0.2])
    fits = locator().locate(SIZE, locator().candidates(boxes, class_probs, confidences), texts)["fits"]
    assert fits[0, 1] > 0.8
    assert fits[0, 3] == pytest.approx(0.2, abs=0.01)
    assert fits[1, 0] < 0.2


@pytest.mark.parametrize("text", ["the green helmet", "the person in pink", "the person with a purple helmet"])
def test_a_colour_that_no_box_has_is_not_here(text):
    answer = ask(text)
    assert answer["is_understood"]
    assert answer["match"] < 0.3


def test_a_grey_photo_cannot_tell_a_hue():
    scene = dressed("eve", 20, 100, 300, ["helmet"])
    assert [ask(text, scene)["unknown_words"] for text in ("the red helmet", "the white helmet")] == [b"red", b""]


def test_people_are_told_apart_by_what_they_wear_and_the_phrases_lead_back():
    scene = dressed("ann", 20, 100, 300, ["helmet"]) | dressed("bo", 300, 100, 300, ["helmet"])
    scene |= dressed("cy", 600, 100, 300, ["head", "safety_clothes"]) | dressed(
        "eve", 800, 100, 300, ["helmet", "safety_clothes"]
    )
    said = described(scene)
    assert {name: said[name] for name in ("ann", "bo", "cy", "ann's helmet", "cy's safety_clothes")} == {
        "ann": "the person with a red helmet",
        "bo": "the person with a yellow helmet",
        "cy": "the person without a helmet",
        "ann's helmet": "the red helmet",
        "cy's safety_clothes": "the safety clothes of the person without a helmet",
    }
    assert {name: ask(text, scene)["fitting"] for name, text in said.items()} == {name: {name} for name in scene}


def test_one_part_does_not_take_anothers_place_where_the_classes_are_a_little_in_doubt():
    scene = dressed("eve", 20, 100, 300, ["helmet", "safety_clothes"])
    scene |= dressed("cy", 600, 100, 300, ["head", "safety_clothes"])
    sure = candidates(scene)
    given = sure._replace(class_probs=0.9 * sure.class_probs + 0.1 / len(LABELS))
    said = dict(zip(scene, locator().describe(painted(scene), given, given).texts[:, 0].numpy(), strict=True))
    assert [said["eve"], said["cy"]] == [b"the person with a helmet", b"the person without a helmet"]


def test_a_part_is_not_described_by_its_owner_having_it():
    scene = dressed("eve", 20, 100, 300, ["helmet"]) | {"spare": ("helmet", (900, 20, 50, 45))}
    assert described(scene)["eve's helmet"] == "the leftmost helmet"


def test_a_loose_detection_of_a_given_box_is_no_rival():
    given = {"one": ("forklift", (100, 100, 80, 80))}
    assert described({"loose": ("forklift", (90, 90, 160, 120))}, given)["one"].startswith("the forklift")


def test_nobody_is_said_to_lack_a_helmet_whose_head_is_out_of_sight():
    scene = dressed("eve", 20, 100, 300, ["helmet"]) | dressed("cy", 600, 100, 300, [])
    assert [described(scene)[name] for name in ("eve", "cy")] == ["the person with a helmet", "the rightmost person"]


def test_the_detectors_parts_count_where_only_their_owners_are_given():
    scene = dressed("eve", 20, 100, 300, ["helmet"]) | dressed("cy", 600, 100, 300, ["head"])
    people = {name: scene[name] for name in ("eve", "cy")}
    assert described(scene, people) == {"eve": "the person with a helmet", "cy": "the person without a helmet"}
    outputs = locator().locate(SIZE, candidates(people), ["people without a helmet"], candidates(scene))
    assert (outputs["fits"][0] >= 0.5).tolist() == [False, True]


def test_clothes_that_fill_their_wearers_box_are_not_taken_for_it():
    scene = {"eve": ("person", (20, 100, 120, 300)), "coat": ("safety_clothes", (20, 150, 120, 170))}
    outputs = locator().locate(SIZE, candidates({"eve": scene["eve"]}), ["people in safety clothes"], candidates(scene))
    assert outputs["match"][0] > 0.5


def test_an_object_without_a_box_is_a_rival():
    scene = {
        name: ("forklift", (left, 100, 80, 80))
        for name, left in (("unboxed", 50), ("one", 300), ("other", 600), ("last", 850))
    }
    given = {name: scene[name] for name in ("one", "other", "last")}
    assert described(given)["one"] == "the leftmost forklift"
    assert described(scene, given)["one"] == "the forklift"  # Second of the photo's, but first of those given.
    assert described(scene, given)["other"] == "the second forklift from the right"
