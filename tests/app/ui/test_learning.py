"""From bare photos to proposals of the person's own classes, with the real backbone, in a real browser."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from deixis.data.boxes import iou
from deixis.models.detectors.dense.coverage import most_novel
from tests.app.colour_world import SLOTS, draw
from tests.app.ui.driving import ask, served, sheets

pytestmark = [pytest.mark.xdist_group("colour-world")]

SIZE = (320, 240)


def draw_scene(path, seed):
    """Three red balls and two blue crates, apart. Returns each one's class and box."""
    random, photo = np.random.default_rng(seed), Image.new("RGB", SIZE, (205, 200, 185))
    pen, things = ImageDraw.Draw(photo), []
    for cell, name in zip(random.permutation(6), ["ball"] * 3 + ["crate"] * 2, strict=False):
        x, y = (np.array([105 * (cell % 3), 120 * (cell // 3)]) + random.integers(8, 45, 2)).tolist()
        shape, colour = (pen.ellipse, "firebrick") if name == "ball" else (pen.rectangle, "royalblue")
        shape([x, y, x + 50, y + 50], colour, "black", 2)
        things.append((name, [x, y, 50, 50]))
    path.parent.mkdir(exist_ok=True)
    photo.save(path)
    return things


def assert_proposed(address, name, things):
    proposed = [each for each in sheets(address)[name]["boxes"].values() if each["status"] == "proposed"]
    overlaps = iou([box for _, box in things], [each["box"] for each in proposed])
    assert [proposed[row.argmax()]["category"] if row.max() > 0.5 else None for row in overlaps] == [
        label for label, _ in things
    ]
    # The number of steps taken so far depends on timing, and so a stray box may come or not.
    assert len(proposed) < 2 * len(things)


@pytest.mark.large
def test_one_box_finds_its_like_and_one_photo_teaches_the_next(person, model, tmp_path):
    truth = {f"{seed}.png": draw_scene(tmp_path / f"photos/{seed}.png", seed) for seed in range(4)}
    person.size = SIZE
    with served(tmp_path / "photos", "--model", model[1] / "caption", "--set", "detector.grid=16") as address:
        person.visit(address, "0.png")
        for first, others in ((0, slice(1, 3)), (3, slice(4, 5))):
            name, (x, y, width, height) = truth["0.png"][first]
            person.drag((x, y), (x + width, y + height))
            person.type("c" if first else "End", name)  # The first box asks for its class.
            person.press("m")
            expect(person(".notice").last).to_contain_text(f"Proposed {len(truth['0.png'][others])} box")
        assert_proposed(address, "0.png", [*truth["0.png"][1:3], truth["0.png"][4]])
        person.press("Escape", "Enter")
        expect(person("#learnt")).to_have_text("learnt from 1 photo")
        expect(person("#shapes .proposed").first).to_be_visible()
        assert_proposed(address, name := person("#photo-name").inner_text(), truth[name])
        person.sees_strip("0", name[0], *(each for each in "123" if each != name[0]))

        ask(address, "rename_class", name="ball", new="globe")
        expect(person(".box-row strong", has_text="ball")).to_have_count(0)
        ask(address, "remove_class", name="crate")
        expect(person(".box-row strong", has_text="crate")).to_have_count(0)
        expect(person(".box-row strong", has_text="globe").nth(2)).to_be_attached()


@pytest.mark.large
@pytest.mark.usefixtures("without_learning")
def test_only_the_classes_that_the_person_names_are_proposed(person, colour_models, tmp_path):
    draw(tmp_path / "photos/a.png", "red", "blue", "red")
    with served(tmp_path / "photos", "--model", colour_models / "reading") as address:
        person.visit(address, "a.png")
        expect(person("#offered button")).to_have_text(["+ kite"])
        person.sees(".box")
        person.type("Shift+A", "red square, wug")
        person.sees(".proposed", SLOTS[0], SLOTS[2])
        expect(person(".box-row strong")).to_have_text(["red square"] * 2)
        person.press("Enter", "Shift+T")
        expect(person("#train-form .class-counts li")).to_have_text(["red square2"])


def test_the_next_photos_stand_for_the_largest_groups_that_nothing_known_resembles():
    random = np.random.default_rng(0)
    groups = [0] * 6 + [1] * 4 + [2] * 3 + [3]
    pool = list(np.eye(8)[groups] + random.normal(0, 0.02, (len(groups), 8)))
    assert [groups[i] for i in most_novel(pool, [np.eye(8)[0]], 3)] == [1, 2, 3]
    assert sorted(most_novel(pool[:2], [], 5)) == [0, 1]
