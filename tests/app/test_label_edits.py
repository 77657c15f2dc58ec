import csv
import json
import pickle
import shutil

import pytest

from deixis.data.dataset import Box, Photo, Region, Sentence
from deixis.data.formats.gref import read_results
from deixis.data.labelled import table
from deixis.data.labelled.labels import Labels, merged
from deixis.data.reading.sources import read_captions, read_grounding
from deixis.data.splitting.splits import ALL_TRAIN
from tests.app.colour_world import draw, phrase
from tests.app.test_labelling import rows_of, succeed
from tests.end_to_end.commands import deixis
from tests.stored import release_1

pytestmark = pytest.mark.xdist_group("colour-world")

MODEL, EDITED = "model-labelled", "edited"


def save(path, rows, delimiter=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({key: 0 for row in rows for key in row}), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def said_in(data):
    photos = read_grounding([data], ALL_TRAIN).photos
    return sorted((s.text, s.source, r.box.x, r.category) for p in photos for r in p.regions for s in r.sentences)


@pytest.fixture(scope="module")
def first_run(colour_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("edits")
    draw(folder / "photos/a.png", "red", "green", "blue")
    draw(folder / "photos/b.png", "blue", "red", "green")
    draw(folder / "photos/twins.png", "red", "red")
    command = ["label", folder / "photos", "--model", colour_models / "served", "--out"]
    succeed(*command, folder / "out")
    return folder / "out", command


@pytest.fixture
def labelled(first_run, tmp_path):
    out = shutil.copytree(first_run[0], tmp_path / "out", symlinks=True)
    return out, out / "model-labelled.csv", [*first_run[1], out]


def test_edits_are_read_at_once_and_outlast_every_rerun(labelled):
    out, path, command = labelled
    mended, rejected, _deleted, moved, reclassed, untouched = rows = rows_of(path)
    mended |= {"text": "=my red tile", "Checked by": "me"}
    rejected["text"], moved["x"], reclassed["category"] = "", "12", "tile"
    copied = {key: rows_of(out / "review.csv")[0][key] for key in ("image", "x", "y", "width", "height", "category")}
    save(path, [untouched, *rows[:2], moved, reclassed, copied | {"text": "the left twin"}], delimiter=";")
    theirs = [("=my red tile", EDITED, 10, "kite"), (phrase("blue"), EDITED, 12, "kite")]
    theirs += [("the left twin", EDITED, 10, "kite"), (phrase("red"), MODEL, 60, "tile")]
    everything = sorted([*theirs, (phrase("green"), MODEL, 110, "kite")])
    assert said_in(out) == said_in(path) == everything
    regions = [region for photo in read_grounding([out], ALL_TRAIN).photos for region in photo.regions]
    assert {s.text: s.origin for r in regions for s in r.sentences}["the left twin"] == (str(path), "line 7")

    for options, expected in [([], everything), (["--min-chance", 1], sorted(theirs)), ([], everything)]:
        assert "as people edited them" in succeed(*command, *options)[0]
        assert said_in(out) == said_in(out / "model-labelled") == expected
        assert [each[:3] for each in said_in(out / "odvg.jsonl")] == [each[:3] for each in expected]
        images = json.loads((out / "mdetr.json").read_text())["images"]
        assert sorted((each["caption"], each["dataset_name"]) for each in images) == [each[:2] for each in expected]
        assert sorted(each.generated_refexp for each in read_results(out / "toolbox.json")) == [e[0] for e in expected]
        assert [row["Checked by"] for row in rows_of(path)][:2] == ["me", ""]
    boxes = [(row["image"][7:], float(row["x"])) for row in rows_of(path)]
    assert [x for name, x in boxes if name == "a.png"] == [10, 60]
    assert [x for name, x in boxes if name == "twins.png"] == [10, 60]  # The added row gained its rival.
    refs = pickle.loads((out / "model-labelled/refs(deixis).p").read_bytes())
    assert {ref["sentences"][0]["raw"]: ref["ann_id"] for ref in refs}[phrase("blue")] == 2 * 256

    path.unlink()
    succeed(*command)
    assert said_in(out) == everything


def test_saving_from_a_spreadsheet_is_no_edit(labelled):
    _, path, command = labelled
    before = path.read_text()
    save(path, [row | {"x": f"{float(row['x']) + 0.0004:.4f}".replace(".", ",")} for row in rows_of(path)[::-1]], ";")
    assert "as people edited" not in succeed(*command)[0]
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": "ten"}, "line 2: x is 'ten'"),
        ({"y": ""}, "line 2: y is empty"),
        ({"width": "0"}, "line 2: the box has no area"),
        ({"x": "900"}, "is outside images/a.png"),
        ({"image": "images/typo.png"}, "has a row for images/typo.png"),
    ],
)
def test_a_faulty_edit_is_refused_and_left_as_it_is(labelled, change, message):
    _, path, command = labelled
    first, *others = rows_of(path)
    save(path, [first | change, *others])
    before = path.read_bytes()
    code, _, err = deixis(*command)
    assert (code, message in err, path.read_bytes()) == (2, True, before), err


@pytest.mark.parametrize("writes", [1, 2])
def test_a_kill_between_the_table_and_its_record_invents_no_edit(labelled, monkeypatch, writes):
    out, path, command = labelled
    first, *others = rows_of(path)
    save(path, [first | {"text": "mine"}, *others])
    done = []

    def until_killed(write):
        def counted(*arguments):
            if len(done) == writes:
                raise OSError("Killed.")
            done.append(write(*arguments))

        return counted

    with monkeypatch.context() as patch:
        for name in ("write_record", "write_csv"):
            patch.setattr(table, name, until_killed(getattr(table, name)))
        assert deixis(*command, "--min-chance", 1)[0] == 2
    succeed(*command)
    assert [source for _, source, *_ in said_in(out)] == [EDITED] + [MODEL] * 5


def test_another_detectors_box_does_not_double_an_edited_one():
    def photo(*regions):
        said = (Region(n, Box(x, 0, 10, 10), "", (Sentence(n, text, ""),)) for n, (x, text) in enumerate(regions))
        return {"a": Photo(1, "a", "", 99, 99, "train", tuple(said))}

    before = Labels(photo((50, "old"), (0, "mine")), {"a": frozenset([Box(0, 0, 10, 10), Box(20, 0, 10, 10)])})
    regions = merged(photo((1, "redrawn"), (51, "new"), (21, "deleted")), before).photos["a"].regions
    assert [region.sentences[0].text for region in regions] == ["new", "mine"]
    assert len({region.id for region in regions}) == 2


def test_edited_captions_outlast_a_rerun(colour_models, tmp_path):
    draw(tmp_path / "photos/a.png", "red")
    draw(tmp_path / "photos/b.png", "blue")
    out = tmp_path / "out"
    command = ["label", tmp_path / "photos", "--captions", "--model", colour_models / "served", "--out", out]
    succeed(*command)
    first, second = rows_of(out / "model-labelled.csv")
    save(out / "model-labelled.csv", [first | {"text": "a red tile"}, second])
    (out / ".written.json").unlink()  # As release 1 left it.
    succeed(*command)
    expected = [("a red tile", EDITED), ("=a <b>blue</b> square", MODEL)]
    assert [(s.text, s.source) for photo in read_captions([out], ALL_TRAIN).photos for s in photo.captions] == expected
    exported = json.loads((out / "coco_captions.json").read_text())["annotations"]
    assert [(each["caption"], each["source"]) for each in exported] == expected


@pytest.mark.large
def test_edits_already_made_in_a_folder_of_release_1_are_honoured(tmp_path, monkeypatch):
    monkeypatch.chdir(root := release_1.RELEASE.unpack(tmp_path / "old"))
    first, *others = rows_of(path := root / "labelled/model-labelled.csv")
    save(path, [first | {"text": "my block"}, *others])
    before = said_in(root / "labelled")
    assert [each for each in before if each[1] != MODEL] == [("my block", EDITED, 22, "block")]
    succeed(*release_1.LABEL.split(), "--out", "labelled")
    assert said_in(root / "labelled") == said_in(root / "labelled/model-labelled") == before
    shutil.rmtree(root)
