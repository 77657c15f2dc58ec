"""The page with the models of coloured squares, in a real browser."""

import json
import shutil
import threading

import numpy as np
import pytest
from playwright.sync_api import expect

from deixis.api import teaching
from deixis.data.formats.tabular import write_csv
from deixis.data.reading.sources import read_captions
from deixis.data.splitting.splits import ALL_TRAIN
from deixis.models.few_shot.background import BackgroundSampler, l2_normalize
from deixis.models.few_shot.known import KnownWords
from deixis.serving.export.card import TRAINED_WEIGHTS, write_card
from deixis.ui import questions
from tests.app.colour_world import PALETTE, SLOTS, draw, phrase
from tests.app.test_audit_classes import yolo  # noqa: F401
from tests.app.ui.driving import rows_of, served, sheets, write_squares
from tests.end_to_end.commands import deixis
from tests.models.tiny_siglip import WIDTH, tiny_siglip

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("colour-world"), pytest.mark.usefixtures("without_learning")]


def said_in(out):
    return sorted(
        (row["image"].split("/")[-1], int(float(row["x"])), row["text"]) for row in rows_of(out / "annotations.csv")
    )


def test_dropped_photos_and_folders_open_and_get_boxes_and_captions(person, model, tmp_path):
    turned = draw(tmp_path / "<i>turned.png", "red", "blue", orientation=6)
    (odd := tmp_path / "a; b;c=é 100%.jpg").write_text("not a photo")
    draw(tmp_path / "folder/d.png", "green", "green")
    draw(tmp_path / "folder/inner/e.png", "blue", "green")
    (tmp_path / "folder/notes.txt").write_text("")
    with served(*model) as address:
        person.visit(address)
        person.drop(turned, odd, draw(tmp_path / "b.png", "green"), draw(tmp_path / "c.png", "blue"))
        person.is_at("<i>turned.png")
        expect(person(".notice[role=alert]")).to_contain_text(f"{odd.name} is not a JPEG")
        expect(person("#caption")).to_have_text("=a <b>red</b> square")
        person("#offered button", has_text="kite").click()
        person.sees(".proposed", *SLOTS[:2])
        person.drop(tmp_path / "folder")
        expect(person(".notice[role=status]")).to_contain_text("Passed over 1 other file")
        person.sees_strip("<i>turned", "b", "c", "d", "e")
    assert not list(tmp_path.glob("account/deixis/*")), "Photos that were only tried are not kept."

    with served(*model) as address:
        person.visit(address)
        person("#photo-files").set_input_files([tmp_path / "b.png", tmp_path / "c.png"])
        person("#offered button").click()
        person.sees(".proposed", SLOTS[0])
        person.press("Enter")
        expect(person("#reviewed")).to_have_text("1 of 2 reviewed")
    with served(*model) as address, served(*model) as second:
        assert ([sheet["status"] for sheet in sheets(address).values()], sheets(second)) == (["accepted", "open"], {})


def test_proposals_count_once_accepted_and_stay_apart_from_a_persons_work(person, model, tmp_path):
    for name, colours in {"a": ("red", "blue", "green"), "b": ("red",), "c": ("blue",)}.items():
        draw(tmp_path / f"photos/{name}.png", *colours)
    with served(tmp_path / "photos", *model) as address:
        person.visit(address, "a.png")
        person.type("Shift+A", "Kite, tile")
        person.sees(".proposed", *SLOTS)
        expect(person("footer .primary")).to_contain_text("with 3 proposed")
        person.press("ArrowDown", "Delete", "ArrowDown")
        person.type("c", "tile")
        person.press("w")
        expect(person(".phrase-row textarea")).to_have_value(phrase("blue"))
        person.press("a", "Enter")
        person.is_at("b.png")
        person.sees(".proposed", SLOTS[0])
        person.press("Shift+P", "ArrowRight")
        person.is_at("c.png")
        person.sees(".proposed", SLOTS[0])
        person.press("ArrowLeft")
        person.is_at("b.png")
        person.press("w")  # Its answer comes after any proposals would have.
        expect(person("#caption")).to_contain_text("red")
        person.sees(".proposed")
        person.press("p")
        person.sees(".proposed", SLOTS[0])
        out = person.exports("table", tmp_path / "out")
    assert said_in(out) == [("a.png", 60, phrase("blue")), ("a.png", 110, "")]
    ((photo),) = json.loads((out / "sources.json").read_text())["sources"]
    assert [(box["class"], box["source"], [each["source"] for each in box["phrases"]]) for box in photo["boxes"]] == [
        ("tile", "edited", ["model-labelled"]),
        ("Kite", "model-labelled", []),
    ]


def test_a_phrase_finds_boxes_in_a_photo_and_photos_in_the_set(person, model, tmp_path, monkeypatch):
    data = write_squares(tmp_path, a="red green red", b="green", c="red blue", d="blue")
    draw(data / "b.png", "blue")  # Only the model can tell.
    with served(data, *model) as address:
        person.visit(address, "a.png")
        person.type("/", "the green wug")
        expect(person("#answer p")).to_have_text(["found", "Its chance is 90%.", "The model does not know: wug"])
        person.sees(".found", SLOTS[1])
        person.type("/", "red")
        expect(person("#answer")).to_contain_text("which one?")
        expect(person(".tag.of-found")).to_have_text([phrase("red")] * 2)
        person.type("/", "blue")
        expect(person("#answer")).to_contain_text("not here")
        person.type("/", "?!")
        expect(person(".notice")).to_contain_text("'?!' has no word in it")

        warned = {"warnings": ["I took “all” as <b>every</b>."]}
        person.page.route("**/locate", lambda r: r.fulfill(json=r.fetch().json() | warned), times=1)
        person.type("/", "all the green ones")
        expect(person("#answer .caution")).to_have_text(warned["warnings"])

        go, locating = threading.Event(), questions.locating
        monkeypatch.setattr(questions, "locating", lambda phrase: go.wait(120) and locating(phrase))
        person("#phrase").fill("blue")
        person("#phrase").press("Shift+Enter")
        expect(person("#search-count")).to_have_text("2 found, 0 of 4 looked at")
        person.is_at("a.png")
        person.press("Shift+S")
        go.set()
        expect(person("#search-count")).to_have_text("2 found, 1 of 4 looked at")
        person("#search-toggle", has_text="Go on").click()
        expect(person("#search-count")).to_have_text("3 found, 4 of 4 looked at")
        person.sees_strip("c", "d", "b")
        person.is_at("a.png")  # It never leaves a photo by itself.
        person.press("ArrowRight")
        person.is_at("c.png")
        person.sees(".found", SLOTS[1])

        person.drop(draw(tmp_path / "new/e.png", "red"), draw(tmp_path / "new/f.png", "green", "blue"))
        expect(person("#search-count")).to_have_text("4 found, 6 of 6 looked at")
        person.sees_strip("c", "d", "b", "f", "e")
        person.press("Shift+X")
        person.sees_strip(*"abcdef")


def test_the_pages_boxes_change_no_answer_and_describing_accepts_nothing(person, model, tmp_path):
    draw(tmp_path / "photos/a.png", "red", "blue", "green")
    with served(tmp_path / "photos", *model) as address:
        person.visit(address, "a.png")
        person("#offered button").click()
        person.sees(".proposed", *SLOTS)
        person.press("ArrowDown", "Delete")
        person.type("/", "the red one")
        person.sees(".found", SLOTS[0])
        person.press("Escape", "ArrowDown", "w")
        expect(person(".phrase-row textarea")).to_have_value(phrase("blue"))
        person("[data-command=describeAll]").click()
        expect(person(".box-row .said")).to_have_text([phrase("blue"), phrase("green")])
        person.sees(".proposed", *SLOTS[1:])
        person.page.get_by_role("button", name="Caption").click()
        expect(person("#caption")).to_contain_text("red")


def test_a_phrase_is_deleted_without_its_box_and_moved_without_a_double(person, model, tmp_path):
    data = write_squares(tmp_path / "data", a="red blue")
    rows = [["a.png", *SLOTS[0], "a red one"], ["a.png", *SLOTS[0], "the cat"], ["a.png", *SLOTS[1], "the blue one"]]
    write_csv(data / "boxes.csv", ["image", "x", "y", "width", "height", "text"], rows)
    with served(data, *model) as address:
        person.visit(address, "a.png")
        person.press("ArrowDown", "Delete")
        person.sees(".box", *SLOTS[:2])
        person.type("e", "The blue one")
        expect(person("#suggestion")).to_be_visible()
        person.press("s")
        person.sees(".selected", SLOTS[1])
        person.waits_until_saved()
        boxes = sheets(address)["a.png"]["boxes"].values()
        assert [[each["text"] for each in box["phrases"].values()] for box in boxes] == [[], ["the blue one"]]


def test_answers_and_searches_show_the_reading_the_count_and_what_was_not_understood(person, colour_models, tmp_path):
    data = write_squares(tmp_path, a="red green red", b="blue", c="red")
    with served(data, "--model", colour_models / "reading") as address:
        person.visit(address, "a.png")
        person.type("/", "how many red squares")
        expect(person("#answer p")).to_have_text(["2 found", "Read as: each red square"])
        person.sees(".found", SLOTS[0], SLOTS[2])
        person.type("/", "how many blue squares")
        expect(person("#answer p").first).to_have_text("0 found")
        person.type("/", "the <b>big</b> green one")
        refusal = 'Not understood: "<b>big</b>". Without it this reads: the green square.'
        expect(person("#answer p")).to_contain_text([refusal])
        person.sees(".found")

        person("#phrase").press("Shift+Enter")
        expect(person("#search-toggle")).to_have_text("Go on")
        expect(person("#search-count")).to_have_text("0 found, 1 of 3 looked at, 1 not understood")
        expect(person("#search-reading")).to_contain_text(refusal)
        person("#search-toggle").click()
        expect(person("#search-count")).to_have_text("0 found, 3 of 3 looked at, 3 not understood")
        person("#phrase").fill("the red squares")
        person("#phrase").press("Shift+Enter")
        expect(person("#search-count")).to_have_text("2 found, 3 of 3 looked at")
        expect(person("#search-reading")).to_have_text("Read as: each red square")


def test_a_phrase_that_is_not_understood_is_neither_passed_nor_blamed(person, colour_models, tmp_path):
    data, model = write_squares(tmp_path / "data", a="red blue"), ("--model", colour_models / "reading")
    rows = [["a.png", *SLOTS[0], "the blue wug"], ["a.png", *SLOTS[1], ""]]
    write_csv(data / "boxes.csv", ["image", "x", "y", "width", "height", "text"], rows)
    assert deixis("audit", "--data", data, "--out", tmp_path / "audited", *model)[0] == 0
    with served(tmp_path / "audited", *model) as address:
        person.visit(address, "a.png")
        person.click(30, 40)
        expect(person(".phrase-row .reading")).to_have_text('Not understood: "wug".')
        expect(person(".phrase-row .badge")).to_have_attribute("data-tone", "")
        person.type("e", "a red wug")
        expect(person(".phrase-row .reading")).to_contain_text("Without it this reads: the red square.")
        expect(person(".phrase-row .badge")).to_have_text(["not understood", "yours"])
        person.sees(".rival")
        person.type("e", "a red one")
        expect(person(".phrase-row .badge")).to_have_text(["fine", "yours"])
        expect(person(".phrase-row .reading")).to_have_text("Read as: the red square")


def test_an_audit_is_worked_through_from_the_most_doubtful(person, model, tmp_path):
    data = write_squares(tmp_path / "data", a="red blue", b="red red", c="red blue green")
    rows = [
        ["a.png", *SLOTS[0], "the red one"],
        ["a.png", *SLOTS[1], ""],
        ["b.png", *SLOTS[0], "=a red one"],
        ["b.png", *SLOTS[1], ""],
        ["c.png", *SLOTS[0], "the green one"],
        ["c.png", *SLOTS[1], "the blue one"],
        ["c.png", *SLOTS[2], ""],
    ]
    write_csv(data / "boxes.csv", ["image", "x", "y", "width", "height", "text"], rows)
    assert deixis("audit", "--data", data, "--out", tmp_path / "audited", *model)[0] == 0
    with served(tmp_path / "audited/audit.csv", *model) as address:
        person.visit(address, "c.png")
        person.sees_strip("c", "b", "a")
        expect(person(".phrase-row")).to_contain_text("wrong box")
        expect(person(".phrase-row")).to_contain_text("boxes.csv, line 6")
        person.sees(".rival", SLOTS[2])
        person.press("s")
        person.sees(".selected", SLOTS[2])
        expect(person(".phrase-row .badge")).to_have_text(["fine", "yours"])
        person.type("e", "the blue thing")
        expect(person(".phrase-row")).to_contain_text("wrong boxyoursThis box 5%, its rival 90%.")
        person.sees(".rival", SLOTS[1])
        person.type("e", "a kite")
        expect(person(".phrase-row")).to_contain_text("fits no box")
        person.type("e", "green")
        person.press("Enter")

        person.is_at("b.png")
        person("#filter-verdict").select_option("ambiguous")
        person.sees_strip("b")
        person.press("r", "Enter")
        expect(person(".notice")).to_contain_text("Every photo in the strip is reviewed")
        out = person.exports("table", tmp_path / "out")
    texts = [row for row in said_in(out) if row[2]]
    assert (texts, len(said_in(out))) == ([("c.png", 60, "the blue one"), ("c.png", 110, "green")], 5)


def test_an_audits_wrong_class_and_missing_box_are_mended(person, yolo, tmp_path, monkeypatch):  # noqa: F811
    (data, scenes), names = yolo, list(PALETTE)
    monkeypatch.chdir(tmp_path)
    assert deixis("audit", "--data", data.name, "--out", "audited")[0] == 0
    monkeypatch.chdir(data)
    with served(tmp_path / "audited") as address:
        person.visit(address)
        expect(person(".thumbnail .verdict:visible")).to_have_count(2)
        person("#filter-verdict").select_option("wrong class")
        person.is_at("3.png")
        expect(person("#box-facts")).to_contain_text(f"The model sees {names[scenes[3][1]]}. 3.txt, line 2")
        person.press("s", "Enter")
        person("#filter-verdict").select_option("missing box")
        person.is_at("7.png")
        expect(person("#shapes .proposed.selected")).to_be_visible()
        person.press("a", "Enter")
        rows = rows_of(person.exports("table", tmp_path / "out") / "annotations.csv")
    assert [row["category"] for row in rows] == [names[kind] for number in (3, 7) for kind in scenes[number]]


def test_the_phrases_that_label_set_aside_are_mended(person, model, tmp_path):
    draw(tmp_path / "photos/a.png", "red", "blue", orientation=6)
    draw(tmp_path / "photos/b.png", "red", "red")
    assert deixis("label", tmp_path / "photos", "--out", tmp_path / "labelled", *model)[0] == 0
    with served(tmp_path / "labelled", *model) as address:
        person.visit(address, "b.png")
        expect(person(".box-row .badge")).to_have_text(["shared phrase"] * 2)
        person.type("e", "the left red square")
        expect(person(".phrase-row .badge")).to_have_text(["ambiguous", "yours"])
        person.press("Enter")
        person.is_at("a.png")
        person.sees(".box", *SLOTS[:2])
        out = person.exports("table", tmp_path / "out", unreviewed=True)
    kept = [("a.png", 10, phrase("red")), ("a.png", 60, phrase("blue"))]
    assert said_in(out) == [*kept, ("b.png", 10, "the left red square"), ("b.png", 60, "")]


def test_captions_are_reviewed_too(person, model, tmp_path):
    draw(tmp_path / "data/a.png", "red")
    write_csv(tmp_path / "data/captions.csv", ["image", "caption"], [["a.png", "a red sqare"], ["a.png", "a dog"]])
    with served(tmp_path / "data", *model) as address:
        person.visit(address, "a.png")
        person.press("ArrowDown", "Delete", "ArrowDown")
        person.type("e", "a red square")
        person.press("w")
        expect(person(".phrase-row")).to_have_count(2)
        person.press("Enter")
        for to in ("coco-captions", "caption-table"):
            (photo,) = read_captions([person.exports(to, tmp_path / to)], ALL_TRAIN).photos
            assert [each.text for each in photo.captions] == ["a red square"]


@pytest.fixture
def teachable(model, tmp_path):
    models = shutil.copytree(model[1], tmp_path / "models")
    captioner, vectors = models / "caption/1", l2_normalize(np.random.default_rng(0).standard_normal((40, WIDTH)))
    write_card(captioner, {"id": "0", "recipe": {"backbone": {"weights": str(tiny_siglip(tmp_path / "siglip"))}}}, "")
    KnownWords(["circle", "star"], vectors[:2], ["circle", "star"]).write(captioner / TRAINED_WEIGHTS)
    background = BackgroundSampler()
    background.add(vectors, "a photo")
    background.write(captioner / TRAINED_WEIGHTS)
    return "--model", models


def test_a_word_is_taught_found_again_from_another_folder_and_removed(person, teachable, tmp_path, monkeypatch):
    (tmp_path / "notes.jpg").write_text("not a photo")
    photo = draw(tmp_path / "a.png", "red")
    with served(*teachable) as address:
        person.visit(address)
        person.drop(photo)
        expect(person("#caption")).to_have_text("=a <b>red</b> square")
        person.press("Shift+W")
        person("#example-files").set_input_files([draw(tmp_path / "b.png", "green"), tmp_path / "notes.jpg"])
        person.drop(draw(tmp_path / "c.png", "green", "green"))
        expect(person("#example-count")).to_have_text("3 photos chosen")
        person("#word").fill("?!")
        person.press("Enter")
        expect(person("#taught [role=alert]")).to_contain_text("The word '?!' must have 1 to 5 words")
        person("#word").fill("Sea Tile")
        go, teach = threading.Event(), teaching.teach
        monkeypatch.setattr(teaching, "teach", lambda *given, **named: go.wait(120) and teach(*given, **named))
        person.press("Enter")
        expect(person("#word")).to_have_value("")
        person("#word").fill("otter")
        go.set()
        for words in ("Learnt “sea tile” from 2 photos.", "Skipped: notes.jpg is not a JPEG", "unchecked"):
            expect(person("#taught")).to_contain_text(words)
        expect(person("#word")).to_have_value("otter")
        expect(person("#caption")).to_have_text("=a <b>red</b> square or sea tile")

    monkeypatch.chdir(tmp_path / "siglip")
    with served(*teachable) as address:
        person.visit(address)
        person.drop(photo)
        expect(person("#caption")).to_have_text("=a <b>red</b> square or sea tile")
        person.press("Shift+W")
        expect(person("#words li")).to_have_text(["sea tile2 photosRemove"])
        expect(person("#words-folder")).to_contain_text(str(tmp_path / "account/deixis/taught-models"))
        for label in ("Remove", "Undo"):
            person("#words button", has_text=label).click()
        person.press("Escape", "Shift+W")
        expect(person("#words li")).to_have_text(["sea tile2 photosRemove"])
        person("#words button").click()
        person.press("Escape")
        expect(person("#words")).to_have_text("None yet.")
        expect(person("#caption")).to_have_text("=a <b>red</b> square")
