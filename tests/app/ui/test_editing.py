"""Correcting boxes in a real browser. These photos have boxes, so no model is asked."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from deixis.core.files import file_digest
from deixis.data.boxes import iou
from deixis.data.formats.tabular import write_csv
from deixis.data.masks import Patch, mask_of
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import ALL_TRAIN
from tests.app.colour_world import SIZE, SLOTS, draw
from tests.app.ui.driving import Person, change, served, sheets, write_squares

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("colour-world")]


@pytest.fixture
def data(tmp_path):
    return write_squares(tmp_path / "squares", a="red blue", b="green", c="blue blue")


def boxes_in(sheet):
    return [([round(each) for each in box["box"]], box["category"]) for _, box in sorted(sheet["boxes"].items())]


def test_boxes_are_corrected_by_mouse_and_exported_and_the_data_is_untouched(person, data, tmp_path):
    digests, hosts = {path: file_digest(path) for path in data.iterdir()}, set()
    person.page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    with served(data) as address:
        person.visit(address, "a.png")
        person.drag((40, 50), (20, 30))  # Backwards, and inside a box.
        person.sees(".selected", [20, 30, 20, 20])
        person.drag((25, 35), (35, 45))  # Inside the one just drawn.
        person.press("Delete")
        person.sees(".box", *SLOTS[:2], [20, 30, 20, 20])
        person.click(30, 40)
        person.sees(".selected", [20, 30, 20, 20])
        person.click(30, 40)
        person.sees(".selected", SLOTS[0])

        person.click(80, 40)
        person.drag((80, 40), (170, 30))  # It stops at the edge.
        person.sees(".selected", [120, 10, 40, 40])
        fitted, pointed = person("#zoom").inner_text(), person.on_screen(100, 40)
        person.page.mouse.move(*pointed)
        person.page.mouse.wheel(0, -120)
        expect(person("#zoom")).not_to_have_text(fitted)
        assert person.on_screen(100, 40) == pytest.approx(pointed, abs=1)
        person.drag((100, 40), (70, 40), button="right")
        assert person.on_screen(130, 40) == pytest.approx(pointed, abs=2)
        person.drag((120, 50), (110, 60))
        person.sees(".selected", [110, 10, 50, 50])
        person("#class-chips button", has_text="green").click()
        person("footer .primary").dblclick()
        person.is_at("b.png")
        expect(person("#reviewed")).to_have_text("1 of 3 reviewed")
        person.press("x")
        person.is_at("c.png")

        out = person.exports("coco", tmp_path / "out", unreviewed=True)
    first, second = read_grounding([out], ALL_TRAIN).photos
    assert {(tuple(map(round, each.box)), each.category) for each in first.regions} == {
        ((10, 20, 40, 40), "red"),
        ((110, 10, 50, 50), "green"),
        ((20, 30, 20, 20), "blue"),
    }
    assert second.path.endswith("c.png")
    sources = json.loads((out / "sources.json").read_text())["sources"]
    assert [[box["source"] for box in each["boxes"]] for each in sources] == [
        ["data", "edited", "edited"],
        ["data"] * 2,
    ]
    assert {path: file_digest(path) for path in digests} == digests
    assert hosts - {""} == {urlsplit(address).netloc}


def test_the_keys_edit_undo_and_filter_and_are_shown(person, data):
    with served(data) as address:
        person.visit(address, "a.png")
        person.press("b", "Shift+ArrowLeft", "Shift+ArrowLeft", "Alt+Shift+ArrowDown")
        person.type("c", "<b>sun</b>")
        expect(person(".tag.of-selected")).to_have_text("<b>sun</b>")
        person.type("g", "5")
        person.press("ArrowUp", "2", "ArrowUp", "Delete")
        person.waits_until_saved()
        edited = boxes_in(sheets(address)["a.png"])
        assert edited == [(SLOTS[1], "green"), ([5, 31, 17, 18], "<b>sun</b>")]
        person.type("ArrowDown", "")  # Enter accepts the photo.
        person.is_at("b.png")

        person.press("Control+Z")
        person.is_at("a.png")
        person.press(*["Control+Z"] * 6)  # The three nudges are one step.
        expect(person("[data-command=undo]")).to_be_disabled()
        person.sees(".box", *SLOTS[:2])
        person.waits_until_saved()
        assert not list(data.glob(".deixis-review/photos/*"))
        person.press(*["Control+Shift+Z"] * 7)
        expect(person("#reviewed")).to_have_text("1 of 3 reviewed")
        assert boxes_in(sheets(address)["a.png"]) == edited

        person("#filter-class").select_option("green")
        person.sees_strip("a", "b")
        person("#filter-status").select_option("open")
        person.sees_strip("b")
        person.is_at("b.png")
        person.press("?")
        expect(person("#keys dl > div", has_text="Redo").locator("kbd")).to_have_text(["Ctrl+Shift+Z", "Ctrl+Y"])
        assert not person("[data-command]:not([title])").count()


def test_a_label_is_whole_however_small_its_box_or_near_the_edge(person, tmp_path):
    Image.new("RGB", (4000, 3000)).save(tmp_path / "large.jpg")
    name = "a class with a rather long name"
    rows = [["large.jpg", x, y, 8, 8, name] for x in (0, 3992) for y in (0, 2992)]
    write_csv(tmp_path / "boxes.csv", ["image", "left", "top", "width", "height", "class"], rows)
    with served(tmp_path / "boxes.csv") as address:
        person.visit(address, "large.jpg")
        expect(person("#tags .tag")).to_have_text([name] * 4)
        for tag in person("#tags .tag").all():
            expect(tag).to_be_in_viewport(ratio=1)
            assert tag.evaluate("tag => tag.scrollWidth <= tag.clientWidth && tag.offsetHeight < 20")
        person.press("ArrowDown", "z")
        expect(person("#picture")).to_have_js_property("naturalWidth", 4000)


@contextmanager
def in_new_process(*words):
    command = [sys.executable, "-m", "deixis.cli", "ui", "--no-browser", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def test_changes_survive_a_kill_and_a_restart_on_the_same_port_in_the_same_tab(person, data):
    with in_new_process(data) as address:
        person.visit(address, "a.png")
        person.press("ArrowDown", "Delete")
        person.waits_until_saved()
    person.press("ArrowDown", "2")
    expect(person("#saving")).to_have_text("Not saved")
    expect(person("#fault")).to_contain_text("1 change is waiting")

    with served(data, "--port", urlsplit(address).port) as address:
        expect(person("#fault")).to_contain_text("out of date")
        person.page.goto(address)
        expect(person("#fault")).to_be_hidden()
        expect(person(".box-row")).to_have_text(["green"])
        person.waits_until_saved()
        assert boxes_in(sheets(address)["a.png"]) == [(SLOTS[1], "green")]


def test_a_change_that_cannot_be_written_is_not_called_saved(person, data):
    with served(data) as address:
        person.visit(address, "a.png")
        (obstacle := data / ".deixis-review/photos").write_text("")
        person.press("ArrowDown", "Delete")
        expect(person("#fault")).to_contain_text("can't be written to")
        expect(person("#saving")).to_have_text("Not saved")
        obstacle.unlink()
        person.waits_until_saved()
        person.page.reload()
        expect(person(".box-row")).to_have_text(["blue"])


def test_two_tabs_changes_combine(person, data):
    with served(data) as address, person.page.context.new_page() as tab:
        other = Person(tab)
        for each in (person, other):
            each.visit(address, "a.png")
        tab.route("**/news", lambda route: None)  # So that it works on an old view.
        person.press("ArrowDown", "Delete", "ArrowDown", "2")
        person.waits_until_saved()
        other.press("ArrowDown", "2")
        expect(other(".notice")).to_contain_text("deleted in another tab")
        other.press("Escape")
        other.click(80, 40)
        other.type("g", "70")
        expect(other(".box-row")).to_have_text(["green"])
        expect(person("#box-place input").first).to_have_value("70")
        assert boxes_in(sheets(address)["a.png"]) == [([70, 20, 40, 40], "green")]
        tab.unroute_all(behavior="ignoreErrors")


def test_undo_and_redo_keep_the_phrase_that_another_tab_gave(person, data):
    with served(data) as address:
        person.visit(address, "a.png")
        person.press("b")
        person.waits_until_saved()
        key = max(sheets(address)["a.png"]["boxes"])
        change(address, "a.png", {"boxes": {key: {"phrases": {"n": {"text": "the new one"}}}}})
        person.press("Control+Z")
        person.sees(".box", *SLOTS[:2])
        person.press("Control+Y")
        expect(person(".box-row").last).to_contain_text("the new one")
        person.waits_until_saved()
        assert sheets(address)["a.png"]["boxes"][key]["phrases"]["n"]["text"] == "the new one"


def test_nothing_hides_a_small_box_and_a_narrow_window_holds_every_button(person, tmp_path):
    Image.new("RGB", (400, 300)).save(tmp_path / "a.jpg")
    rows = [["a.jpg", x, y, 19, 19, "head"] for x, y in ((0, 0), (200, 150), (205, 128), (222, 172))]
    write_csv(tmp_path / "boxes.csv", ["image", "left", "top", "width", "height", "class"], rows)

    def places(selector):
        return [list(each.bounding_box().values()) for each in person(f"{selector}:visible").all()]

    with served(tmp_path / "boxes.csv") as address, person.page.context.new_page() as tab:
        tab.set_viewport_size({"width": 900, "height": 700})
        (person := Person(tab)).visit(address, "a.jpg")
        proposals = {f"m{i}": {"box": [30 * i, 250, 19, 19], "status": "proposed"} for i in range(12)}
        change(address, "a.jpg", {"status": "rejected", "boxes": proposals})
        expect(person("footer .primary")).to_contain_text("with 12 proposed")
        for _ in rows:
            person.press("ArrowDown")
            assert not iou(places("#tags .tag"), places("#shapes .box")).any()
            assert not iou(places("#handles i"), places("#shapes .selected")).any()
        for part in ("header", "main", "aside"):
            ((left, _, width, _),) = places(part)
            assert all(left <= x and x + its <= left + width for x, _, its, _ in places(f"{part} button"))


@pytest.mark.parametrize("form", ["polygon", "runs"])
def test_a_mask_is_shown_and_moves_with_its_box(person, tmp_path, form):
    draw(tmp_path / "a.png")
    mask = mask_of([[(10, 20), (50, 20), (10, 60)], *[Patch(0, 0, np.zeros((1, 1), bool))] * (form == "runs")], SIZE)
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": SLOTS[0], "segmentation": json.loads(mask)}
    photo = {"id": 1, "file_name": "a.png", "width": SIZE[0], "height": SIZE[1]}
    content = {"images": [photo], "annotations": [box], "categories": [{"id": 1, "name": "sail"}]}
    (tmp_path / "instances.json").write_text(json.dumps(content))

    def are_tinted(*points):
        screen = Image.open(io.BytesIO(person.page.screenshot())).convert("RGB")
        return [screen.getpixel(tuple(map(round, person.on_screen(*each))))[0] < 200 for each in points]

    with served(tmp_path) as address:
        person.visit(address, "a.png")
        person.sees(".masked", SLOTS[0])
        assert are_tinted((20, 30), (42, 52)) == [True, False]
        person.press("ArrowDown")
        person.type("g", "100")
        person.press("Escape")
        assert are_tinted((20, 30), (110, 30), (132, 52)) == [False, True, False]
        person.press("Shift+H")
        person.sees(".masked")


def test_only_the_thumbnails_in_sight_are_made_and_fetched(person, tmp_path):
    data, fetched = write_squares(tmp_path, p000="red"), []
    for number in range(1, 300):
        shutil.copy(data / "p000.png", data / f"p{number:03}.png")
    rows = [[f"p{number:03}.png", *SLOTS[0], "red"] for number in range(300)]
    write_csv(data / "boxes.csv", ["image", "x", "y", "width", "height", "class"], rows)
    person.page.on("request", lambda request: request.url.endswith("/picture") and fetched.append(request))
    with served(data) as address:
        person.visit(address, "p000.png")
        person("#strip").evaluate("strip => strip.scrollTop = strip.scrollHeight")
        expect(person(".thumbnail", has_text="p299").locator("img")).to_be_visible()
        person(".thumbnail", has_text="p299").click()
        person.is_at("p299.png")
        assert person(".thumbnail").count() < 30
        assert len(fetched) < 60
