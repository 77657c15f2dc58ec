"""COCO, refer and ODVG written in their own format: only what a person changed is different."""

import json
import pickle
from dataclasses import replace

import pytest

from deixis.api.converting import convert, write_as
from deixis.data.dataset import Box, Region, Sentence
from deixis.data.formats.base import Output
from deixis.data.formats.coco_captions import write_captions
from deixis.data.reading.assembly import as_given
from deixis.data.reading.sources import read_data
from tests.data.test_formats import BOX, read
from tests.data.test_labelling_tools import RUNS


def export(data, to, out, edit):
    """`edit` gives the regions that are left of a photo's."""
    dataset = as_given(read_data([data], for_writing=True).annotations)
    photos = [replace(photo, regions=tuple(edit(*photo.regions))) for photo in dataset.photos]
    return write_as(replace(dataset, photos=photos), to, out, origin="a test")


def instances(id=int):
    common = {"image_id": id(0), "iscrowd": 0, "segmentation": []}
    person = {"keypoints": [20, 10, 2, 0, 0, 0], "num_keypoints": 1, "segmentation": [[10, 8, 50, 8, 30, 40]]}
    return {
        "info": {"year": 2020},
        "licenses": [{"id": 1, "name": "CC BY 4.0"}],
        "videos": [{"id": 3}],
        "categories": [
            {"id": id(0), "name": "things", "supercategory": "none"},
            {"id": id(4), "name": "person", "supercategory": "things", "keypoints": ["a", "b"], "skeleton": [[1, 2]]},
            {"id": id(7), "name": "cup", "supercategory": "things"},
            {"id": id(9), "name": "cup", "supercategory": "prizes"},
        ],
        "images": [{"id": id(0), "file_name": "day 1/a.jpg", "width": 100, "height": 80, "license": 1}],
        "annotations": [
            common | {"id": id(0), "category_id": id(4), "bbox": list(BOX), "area": 641.5} | person,
            common | {"id": id(1), "category_id": id(7), "bbox": [-5.123456, 70, 30, 30], "area": 9, "track": [3]},
            common | {"id": id(2), "category_id": id(4), "bbox": list(BOX), "area": 1280, "iscrowd": 1},
            common | {"id": id(3), "category_id": id(9), "bbox": [5, 5, 0, 9], "area": 0, "segmentation": RUNS},
        ],
    }


def test_files_of_one_split_are_joined_and_that_is_said(tmp_path, make_photo, make_file):
    for number, day in enumerate(("monday", "friday"), 1):
        make_photo(f"data/{day}.jpg")
        content = {
            "images": [{"id": number, "file_name": f"{day}.jpg"}],
            "annotations": [{"id": number, "image_id": number, "category_id": 1, "bbox": list(BOX)}],
            "categories": [{"id": 1, "name": "cup"}],
        }
        make_file(f"data/instances_{day}.json", content)
    said = convert(tmp_path / "data", "coco", out := tmp_path / "out")
    assert "A split has one file, so 2 are joined in instances_default.json." in said
    assert len(json.loads((out / "annotations/instances_default.json").read_text())["annotations"]) == 2


@pytest.mark.parametrize(("id", "orientation"), [(int, 1), (str, 1), (int, 6)])
def test_coco_comes_back_as_it_was(tmp_path, make_photo, make_file, id, orientation):
    contents = {"train": instances(id), "test": instances(id) | {"info": {"year": 2021}}}
    for split, content in contents.items():
        make_photo(f"data/{split}/day 1/a.jpg", orientation)
        make_file(f"data/{split}/_annotations.coco.json", content)
    convert(tmp_path / "data", "coco", out := tmp_path / "out")
    for split, content in contents.items():
        assert json.loads((out / f"annotations/instances_{split}.json").read_text()) == content
        photo = f"{split}/day 1/a.jpg"
        assert (out / "images" / photo).read_bytes() == (tmp_path / "data" / photo).read_bytes()


def test_coco_changes_only_where_it_was_edited(tmp_path, make_photo, make_file):
    def edit(person, cup):
        moved = replace(person, box=Box(12, 8, 80, 32), mask="[[12,8,92,8,52,40]]")
        return moved, replace(cup, category="mug"), Region("new", Box(1, 2, 3, 4), "person")

    make_photo("data/day 1/a.jpg")
    export(make_file("data/boxes.json", expected := instances()), "coco", tmp_path / "out", edit)
    person, cup, *_ = expected["annotations"]
    person |= {"bbox": [12, 8, 80, 32], "area": 1280, "segmentation": [[12, 8, 92, 8, 52, 40]]}
    person["keypoints"][0], cup["category_id"] = 32, 10
    expected["categories"].append({"id": 10, "name": "mug"})
    new = {"id": 4, "image_id": 0, "category_id": 4, "bbox": [1, 2, 3, 4], "area": 12, "iscrowd": 0, "segmentation": []}
    expected["annotations"].append(new)
    assert json.loads((tmp_path / "out/annotations/instances_default.json").read_text()) == expected


def test_what_only_coco_holds_is_counted_when_it_is_lost(tmp_path, make_photo, make_file):
    make_photo("data/day 1/a.jpg")
    report = " ".join(convert(make_file("data/boxes.json", instances()), "odvg", tmp_path / "out"))
    losses = ("keypoints of 1 box", "attributes of 1 box", "licences of 1 file", "crowds, so 1", "masks, so 1")
    assert [each for each in losses if each not in report] == []


def test_coco_captions_keep_their_ids_and_fields(tmp_path, make_photo, make_file):
    image = {"id": "a", "file_name": make_photo("a.jpg").name, "width": 100, "height": 80, "license": 1}
    captions = [{"id": 40, "image_id": "a", "caption": "A cup.", "worker": 3}]
    content = {"info": {"year": 2020}, "licenses": [{"id": 1}], "images": [image], "annotations": captions}
    dataset = as_given(read_data([make_file("captions.json", content)], for_writing=True).annotations)
    photos = [replace(each, captions=(*each.captions, Sentence("new", "A mug.", "edited"))) for each in dataset.photos]
    write_captions(tmp_path / "out.json", Output(tmp_path, photos, lambda _: "a.jpg", natives=dataset.natives))
    captions.append({"id": 41, "image_id": "a", "caption": "A mug.", "source": "edited"})
    assert json.loads((tmp_path / "out.json").read_text()) == content


def ref(id, annotation, split, *texts):
    sentences = [
        {"sent_id": id + n, "raw": t, "sent": t.lower(), "tokens": t.lower().split()} for n, t in enumerate(texts)
    ]
    ids = {"ref_id": id, "ann_id": annotation, "image_id": 0, "category_id": 4 if annotation != 1 else 7}
    sent_ids = [each["sent_id"] for each in sentences]
    return ids | {"file_name": f"a_{id}.jpg", "split": split, "sent_ids": sent_ids, "sentences": sentences}


@pytest.fixture
def refer_sets(make_photo, make_file):
    content = instances()
    for each in content["annotations"]:
        each["segmentation"] = each["segmentation"] or [[1, 1, 9, 1, 9, 9]]
    content["images"].append({"id": 5, "file_name": "undescribed.jpg", "width": 100, "height": 80})
    for image in content["images"]:
        make_photo(f"data/images/{image['file_name']}")
    sets = {
        "refcoco": [ref(70, 1, "testB", "The  cup", "mug"), ref(30, 0, "testA", "Left man"), ref(90, 2, "val", "all")],
        "refcoco+": [ref(30, 0, "testA", "Tall man")],
    }
    for name, refs in sets.items():
        make_file(f"data/{name}/instances.json", content)
        make_file(f"data/{name}/refs(unc).p", pickle.dumps(refs))
    return content, sets


def test_refer_sets_come_back_as_they_were(tmp_path, refer_sets):
    content, sets = refer_sets
    convert(tmp_path / "data", "refer", tmp_path / "out")
    for name, refs in sets.items():
        assert pickle.loads((tmp_path / "out" / name / "refs(deixis).p").read_bytes()) == refs
        written = json.loads((tmp_path / "out" / name / "instances.json").read_text())
        assert written | {"images": sorted(written["images"], key=lambda each: each["id"])} == content


def test_a_ref_keeps_its_ids_when_its_sentences_are_edited(tmp_path, refer_sets):
    def edit(*regions):
        for each in regions:
            if each.category == "cup":
                said = replace(each.sentences[1], text="Red mug"), Sentence("new", "a cup", "edited", own_split="test")
                each = replace(each, sentences=said)
            yield each

    export(tmp_path / "data/refcoco", "refer", tmp_path / "out", edit)
    cup, *others = pickle.loads((tmp_path / "out/refcoco/refs(deixis).p").read_bytes())
    assert others == refer_sets[1]["refcoco"][1:]
    assert (cup["ref_id"], cup["split"], cup["sent_ids"]) == (70, "testB", [71, 91])
    assert [each["tokens"] for each in cup["sentences"]] == [["Red", "mug"], ["a", "cup"]]


def test_the_real_refer_sets_come_back_as_they_were(shared_data, tmp_path):
    convert(shared_data / "refexp/refcoco", "refer", tmp_path / "out")
    given = pickle.loads((shared_data / "refexp/refcoco/refs(unc).p").read_bytes())
    assert pickle.loads((tmp_path / "out/refcoco/refs(deixis).p").read_bytes()) == given


PHOTO = {"filename": "day 1/a.jpg", "height": 80, "width": 100}
MAN, CUP = [10, 8, 50, 40], [-5.123456, 60, 30, 90]


def odvg_files():
    found = [{"bbox": MAN, "label": 0, "score": 0.5}, {"bbox": MAN, "label": 5}, {"bbox": CUP, "label": 2}]
    regions = [
        {"bbox": MAN, "phrase": "A man", "tokens_positive": [[0, 5]]},
        {"bbox": CUP, "phrase": "a cup", "tokens_positive": [[12, 17]]},
        {"bbox": [MAN, CUP], "phrase": "both", "tokens_positive": [[19, 23]]},
    ]
    return {
        "val_od.jsonl": PHOTO | {"id": "x", "detection": {"instances": found}},
        "val_vg.jsonl": PHOTO | {"grounding": {"caption": "A man holds a cup; both are old.", "regions": regions}},
        "label_map.json": {"0": "person", "1": "unused", "2": "cup", "5": "waiter"},
    }


def written_files(out):
    return {path.name: json.loads(path.read_text()) for path in out.glob("[!.]*.json*")}


@pytest.mark.parametrize("names", [list(odvg_files()), ["val_vg.jsonl"]])
def test_odvg_comes_back_as_it_was(tmp_path, make_photo, make_file, names):
    make_photo("data/images/day 1/a.jpg")
    files = {name: odvg_files()[name] for name in names}
    for name, content in files.items():
        make_file(f"data/{name}", content)
    convert(tmp_path / "data", "odvg", tmp_path / "out")
    assert written_files(tmp_path / "out") == files
    assert read(tmp_path / "out").photos[0].regions == read(tmp_path / "data").photos[0].regions


def test_odvg_changes_only_where_it_was_edited(tmp_path, make_photo, make_file):
    def edit(*regions):
        by_class = {each.category: each for each in regions}
        man = by_class["person"]
        reworded = (replace(man.sentences[0], text="The tall man"),)
        return replace(man, box=Box(12, 8, 40, 32), sentences=reworded), replace(by_class["cup"], category="mug")

    make_photo("data/images/day 1/a.jpg")
    for name, content in odvg_files().items():
        make_file(f"data/{name}", content)
    export(tmp_path / "data", "odvg", tmp_path / "out", edit)
    files, moved = written_files(tmp_path / "out"), [12, 8, 52, 40]
    found = [{"bbox": moved, "label": 0, "score": 0.5}, {"bbox": CUP, "label": 6, "category": "mug"}]
    assert files["val_od.jsonl"]["detection"]["instances"] == found
    assert files["label_map.json"] == odvg_files()["label_map.json"] | {"6": "mug"}
    caption, regions = files["val_vg.jsonl"]["grounding"].values()
    assert caption == "The tall man holds a cup; both are old."
    spans = [(caption[slice(*each["tokens_positive"][0])], each["bbox"]) for each in regions]
    assert spans == [("The tall man", moved), ("a cup", CUP), ("both", [moved, CUP])]


@pytest.mark.parametrize("phrases", [(), (Sentence("new", "a hat", "edited"),)])
def test_a_new_box_gets_a_line_of_all_detections_only_if_it_has_no_phrase(tmp_path, make_photo, make_file, phrases):
    make_photo("data/images/day 1/a.jpg")
    data = make_file("data/val_vg.jsonl", odvg_files()["val_vg.jsonl"])
    export(
        data, "odvg", out := tmp_path / "out", lambda *regions: (*regions, Region("new", Box(1, 2, 3, 4), "", phrases))
    )
    detections = [json.loads(path.read_text())["detection"]["instances"] for path in out.glob("*_od.jsonl")]
    assert list(map(len, detections)) == ([] if phrases else [3])
    assert len(read(out).photos[0].regions) == 3
