import csv
import json
import pickle
import shutil

import pytest
from pycocotools.coco import COCO

from deixis.api.auditing import audit
from deixis.beam_jobs import labelling
from deixis.core.storage import copy_file, copy_folder
from deixis.data.formats.gref import read_results
from deixis.data.language.words import subject_span
from deixis.data.reading.sources import read_captions, read_grounding
from deixis.data.splitting.splits import ALL_TRAIN
from tests.app.colour_world import SIZE, SLOTS, draw, phrase
from tests.end_to_end.commands import box_options, deixis
from tests.serving.harness import serve

pytestmark = pytest.mark.xdist_group("colour-world")


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def phrases_in(data):
    photos = read_grounding([data], ALL_TRAIN).photos
    return sorted((s.text, list(r.box), s.source, p.split) for p in photos for r in p.regions for s in r.sentences)


def succeed(*arguments):
    code, out, err = deixis(*arguments)
    assert code == 0, err
    return out, err


@pytest.fixture(scope="module")
def labelled(colour_models, tmp_path_factory):
    """A COCO file with a photo for each thing that can happen, and the folder that `label` made of it."""
    folder = tmp_path_factory.mktemp("my [é] data")
    photos = folder / "my photos"
    contents = {
        "clear.png": ["red", "blue"],
        "sub/twins.png": ["red", "red", "green"],
        "blank.png": ["white", "blue"],
        "lone.png": ["green"],
        "lone among others.png": ["blue", "red"],
        "turned.png": ["green", "red"],
        "damaged.png": ["red", "blue"],
        "missing.png": ["red"],
    }
    coco = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "=tile"}]}
    for number, (name, colours) in enumerate(contents.items(), 1):
        turned = name == "turned.png"
        draw(photos / name, *colours, orientation=6 if turned else 1)
        width, height = SIZE[::-1] if turned else SIZE
        coco["images"].append({"id": f"p{number}", "file_name": name, "width": width, "height": height})
        for index, (x, y, w, h) in enumerate(SLOTS[: 1 if name.startswith("lone") else len(colours)]):
            box = [y, SIZE[0] - x - w, h, w] if turned else [x, y, w, h]
            entry = {"id": 10 * number + index, "image_id": f"p{number}", "bbox": box, "category_id": 7}
            coco["annotations"].append(entry)
    (photos / "missing.png").unlink()
    whole = (photos / "damaged.png").read_bytes()
    (photos / "damaged.png").write_bytes(whole[:-60] + bytes(40) + whole[-20:])
    (folder / "boxes.json").write_text(json.dumps(coco))
    model = colour_models / "served"
    out, _ = succeed("label", photos, "--boxes", folder / "boxes.json", "--model", model, "--out", folder / "out")
    assert "7 of 11 boxes in 6 photos" in out
    assert "Photos set aside: 2" in out
    assert "its nouns are its own" in out
    return folder


KEPT = {10: "red", 11: "blue", 22: "green", 31: "blue", 50: "blue", 60: "green", 61: "red"}


def test_only_phrases_that_the_checker_resolves_are_kept(labelled):
    kept = read_results(labelled / "out/toolbox.json")
    assert {each.annotation_id: each.generated_refexp for each in kept} == {i: phrase(c) for i, c in KEPT.items()}
    review = [
        (r["annotation_id"], r["verdict"], r["rival_x"], r["category"]) for r in rows_of(labelled / "out/review.csv")
    ]
    assert review == [
        ("20", "shared phrase", "60.0", "'=tile"),
        ("21", "shared phrase", "10.0", "'=tile"),
        ("30", "no phrase", "", "'=tile"),
        ("40", "no rival", "", "'=tile"),
    ]
    problems = json.loads((labelled / "out/metrics.json").read_text())["problems"]
    assert [problem["kind"] for problem in problems] == ["missing photos", "corrupt photos"]


def test_a_run_reads_the_folder_and_the_table_as_model_labelled(labelled):
    expected = sorted((phrase(colour), SLOTS[i % 10], "model-labelled", "train") for i, colour in KEPT.items())
    for data in (labelled / "out", labelled / "out/model-labelled.csv"):
        assert phrases_in(data) == expected
        dataset = read_grounding([data], ALL_TRAIN)
        assert (sum(len(photo.regions) for photo in dataset.photos), dataset.problems) == (10, [])


def test_the_public_layouts_keep_the_source_files_ids_and_frame(labelled):
    source = {each["id"]: each for each in json.loads((labelled / "boxes.json").read_text())["annotations"]}
    instances = COCO(labelled / "out/model-labelled/instances.json")
    for ref in pickle.loads((labelled / "out/model-labelled/refs(deixis).p").read_bytes()):
        assert source[ref["ann_id"]].items() <= instances.anns[ref["ann_id"]].items()
        assert ref["sentences"][0]["tokens"] == phrase(KEPT[ref["ann_id"]]).split()
    mdetr = COCO(labelled / "out/mdetr.json")
    assert len(mdetr.imgs) == len(KEPT)
    for image in mdetr.imgs.values():
        (box,) = mdetr.imgToAnns[image["id"]]
        ((start, end),) = box["tokens_positive"]
        assert image["caption"][start:end] == f"the {KEPT[box['original_id']]} square"
        assert (image["original_id"], box["bbox"]) == tuple(map(source[box["original_id"]].get, ["image_id", "bbox"]))
        assert (labelled / "out" / image["file_name"]).is_file()
    assert "model-labelled" in mdetr.dataset["info"]["description"]


def test_the_refer_toolkit_finds_the_set_and_its_photos_where_it_looks(labelled):
    root = labelled / "out/refer"
    assert len(pickle.loads((root / "refcoco/refs(deixis).p").read_bytes())) == len(KEPT)
    names = [each["file_name"] for each in COCO(root / "refcoco/instances.json").imgs.values()]
    assert [(root / "images/mscoco/images/train2014" / name).is_file() for name in names] == [True] * 5


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("man in red", "man"),
        ("the tall girl holding a dog", "the tall girl"),
        ("the left standing zebra", "the left standing zebra"),
        ("in front", "in front"),
        ("café table next to us", "café table"),
    ],
)
def test_the_positive_span_is_the_subject(text, subject):
    assert text[slice(*subject_span(text))] == subject


def test_another_model_checks_the_detectors_boxes(colour_models, tmp_path):
    draw(tmp_path / "photos/a.png", "red", "green", "blue")
    draw(tmp_path / "photos/empty.png")
    command = ["label", tmp_path / "photos", "--model", colour_models / "served", "--out", tmp_path / "out"]
    succeed(*command, "--checker", colour_models / "plain")
    assert phrases_in(tmp_path / "out") == [(phrase("green"), SLOTS[1], "model-labelled", "train")]
    review = [(r["x"], r["verdict"], r["chance"], r["rival_x"]) for r in rows_of(tmp_path / "out/review.csv")]
    assert review == [("10.0", "wrong box", "0.05", "110.0"), ("110.0", "wrong box", "0.05", "10.0")]
    assert COCO(tmp_path / "out/mdetr.json").anns[0]["category_id"] == 38  # COCO's id for a kite.

    _, err = succeed(*command, "--checker", colour_models / "plain", "--min-chance", 0.95)
    assert "2 of 2 photos were done" in err
    assert [row["verdict"] for row in rows_of(tmp_path / "out/review.csv")] == ["wrong box", "ambiguous", "wrong box"]

    succeed(*command)  # Another checker's answers are not taken for done.
    assert len(phrases_in(tmp_path / "out")) == 3


def test_an_interrupted_job_redoes_only_what_it_had_not_finished(colour_models, tmp_path, monkeypatch):
    for number in range(6):
        draw(tmp_path / f"photos/{number}.png", "red", "blue")
    asked, answer = [], labelling.LabelBoxes.answer

    def fail_once(job, photo, models):
        asked.append(photo.id)
        if len(asked) == 4:
            raise OSError("The disk is gone.")
        return answer(job, photo, models)

    monkeypatch.setattr(labelling, "PHOTOS_PER_SHARD", 2)
    monkeypatch.setattr(labelling.LabelBoxes, "answer", fail_once)
    command = ["label", tmp_path / "photos", "--model", colour_models / "served", "--out", tmp_path / "out"]
    assert deixis(*command)[0] == 2
    assert not (tmp_path / "out/model-labelled.csv").exists()
    succeed(*command)
    assert sorted(asked[4:]) == sorted({1, 2, 3, 4, 5, 6} - set(asked[:2]))
    assert len(phrases_in(tmp_path / "out")) == 12


def test_a_photo_that_was_out_of_reach_is_not_remembered_as_corrupt(colour_models, tmp_path, monkeypatch):
    photo, run_bulk = draw(tmp_path / "photos/0.png", "red", "blue"), labelling.run_bulk
    draw(tmp_path / "photos/1.png", "green", "blue")
    command = ["label", photo.parent, "--model", colour_models / "served", "--out", tmp_path / "out"]
    with monkeypatch.context() as patch:
        patch.setattr("deixis.api.bulk.run_bulk", lambda *given: photo.rename(tmp_path / "away") and run_bulk(*given))
        assert "a worker can't reach it" in deixis(*command)[2]
    (tmp_path / "away").rename(photo)
    assert "set aside" not in succeed(*command)[0]


def test_a_served_model_gives_the_same_labels(colour_models, labelled, tmp_path):
    command = ["label", labelled / "my photos", "--boxes", labelled / "boxes.json", "--out", tmp_path]
    with serve(colour_models / "served/refexp") as server:
        succeed(*command, "--model", server.url())
    for name in ("model-labelled.csv", "review.csv"):
        assert rows_of(tmp_path / name) == rows_of(labelled / "out" / name)


def test_bulk_captions_stay_text_and_can_be_trained_on(colour_models, tmp_path):
    draw(tmp_path / "photos/a.png", "red")
    draw(tmp_path / "photos/deep/b.png", "blue")
    (tmp_path / "photos/c.jpg").write_text("not a photo")
    out, _ = succeed(
        "label", tmp_path / "photos", "--captions", "--model", colour_models / "served", "--out", tmp_path / "out"
    )
    assert "Photos set aside: 1" in out
    captions = [f"=a <b>{colour}</b> square" for colour in ("red", "blue")]
    assert [each["caption"] for each in COCO(tmp_path / "out/coco_captions.json").anns.values()] == captions
    read = [(s.text, s.source) for photo in read_captions([tmp_path / "out"], ALL_TRAIN).photos for s in photo.captions]
    assert read == [(text, "model-labelled") for text in captions]
    assert "<b>" not in (tmp_path / "out/report.html").read_text()


def test_audit_ranks_wrong_boxes_then_ambiguous_phrases(colour_models, tmp_path):
    draw(tmp_path / "a.png", "red", "red", "blue")
    draw(tmp_path / "b.png", "green")
    rows = [
        ["a.png", *SLOTS[0], "red one", "train"],
        ["a.png", *SLOTS[1], "<script>blue</script>", "test"],
        ["a.png", *SLOTS[2], "=blue", "train"],
        ["b.png", *SLOTS[0], "green", "train"],
        ["a.png", *SLOTS[2], "the green one", "train"],
    ]
    with (tmp_path / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["image", "x", "y", "width", "height", "text", "split"], *rows])
    command = [
        "audit",
        "--data",
        tmp_path / "table.csv",
        "--model",
        colour_models / "served",
        "--out",
        tmp_path / "out",
    ]
    succeed(*command)
    assert [
        (r["text"], r["verdict"], r["rival_x"], float(r["doubt"]), r["line"])
        for r in rows_of(tmp_path / "out/audit.csv")
    ] == [
        ("the green one", "fits no box", "10.0", 1, "6"),
        ("<script>blue</script>", "wrong box", "110.0", round(18 / 19, 4), "3"),
        ("red one", "ambiguous", "60.0", 0.5, "2"),
        ("'=blue", "fine", "10.0", round(1 / 19, 4), "4"),
        ("green", "no rival", "", 0, "5"),
    ]
    page = (tmp_path / "out/report.html").read_text()
    assert ('class="verdict warned"' in page, "table.csv, line 6" in page) == (True, True)
    assert "<script>" not in page
    assert '<rect class="wrong" x="110.0"' in page
    succeed(*command, "--split", "test")
    assert len(rows_of(tmp_path / "out/audit.csv")) == 1

    (tmp_path / "table.csv").write_text("\n" + (tmp_path / "table.csv").read_text())  # The same rows, a line lower.
    (row,) = audit(tmp_path / "table.csv", tmp_path / "out", split="test", model=colour_models / "served").flagged
    assert (row.file, row.line, row.other_box) == (str(tmp_path / "table.csv"), 4, tuple(SLOTS[2]))


def test_boxes_may_be_in_any_format(colour_models, tmp_path):
    draw(tmp_path / "photos/a.png", "red", "blue")
    rows = (
        f"0 {(x + w / 2) / SIZE[0]} {(y + h / 2) / SIZE[1]} {w / SIZE[0]} {h / SIZE[1]}\n" for x, y, w, h in SLOTS[:2]
    )
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a.txt").write_text("".join(rows))
    options = ["--boxes", tmp_path / "labels", "--model", colour_models / "served", "--out", tmp_path / "out"]
    _, err = succeed("label", tmp_path / "photos", *options)
    assert [each[:2] for each in phrases_in(tmp_path / "out")] == [
        (phrase("blue"), SLOTS[1]),
        (phrase("red"), SLOTS[0]),
    ]
    assert "These classes have only numbers" in err


def test_mistakes_are_refused_before_any_work(colour_models, labelled, tmp_path):
    served, plain, photos = colour_models / "served", colour_models / "plain", labelled / "my photos"
    copy = shutil.copytree(plain, tmp_path / "copy")
    (tmp_path / "empty").mkdir()
    boxes = ["--boxes", labelled / "boxes.json"]
    for arguments, message in [
        ([photos, *boxes, "--model", plain], "Name another model with --checker"),
        ([photos, *boxes, "--model", plain, "--checker", copy], "wrote the phrases"),
        ([photos, "--model", plain, "--checker", served], "without a detector"),
        ([photos, "--model", plain, "--captions"], "no signature 'caption'"),
        ([photos, *boxes, "--captions"], "Leave out --boxes"),
        ([photos, "--min-chance", 50], "from 0 to 1"),
        ([photos, "--per-box", 7], "from 1 to 6"),
        ([photos, "--per-box", 2, "--model", served], "only one phrase for a box"),
        ([photos, "--plurals"], "Give those with --boxes"),
        ([tmp_path / "empty", "--model", served], "holds no photos"),
        ([tmp_path / "empty", *boxes, "--model", served], "No photo can be used"),
        ([photos, "--model", served, "--out", labelled], "holds other files"),
        ([photos, "--model", served, "--captions", "--out", labelled / "out"], "holds other files"),
    ]:
        code, _, err = deixis("label", "--out", tmp_path / "out", *arguments)
        assert (code, message in err) == (2, True), err


def test_photos_model_and_output_may_all_be_in_a_bucket(labelled, colour_models, bucket):
    copy_folder(labelled / "my photos", bucket / "photos")
    copy_file(labelled / "boxes.json", bucket / "boxes.json")
    copy_folder(colour_models / "served", bucket / "served")
    model = ["--model", bucket / "served"]
    succeed("label", bucket / "photos", "--boxes", bucket / "boxes.json", *model, "--out", bucket / "out")
    assert phrases_in(bucket / "out") == phrases_in(labelled / "out")
    assert b"data:image/jpeg" in (bucket / "out/report.html").read_bytes()
    model += box_options(SLOTS[:2])
    found, _ = succeed("locate", bucket / "photos/clear.png", phrase("blue"), *model, "--plot", bucket / "found.png")
    assert found == succeed("locate", labelled / "my photos/clear.png", phrase("blue"), *model)[0]
    assert (bucket / "found.png").read_bytes().startswith(b"\x89PNG")
