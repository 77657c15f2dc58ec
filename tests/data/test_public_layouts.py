import pickle
import subprocess
import sys
from collections import Counter

import pytest

from deixis.core.errors import DeixisError
from deixis.data.dataset import DetectedBox
from deixis.data.reading.sources import read_boxes, read_grounding
from deixis.data.splitting.splits import Splitting

IMAGE = {"id": 7, "file_name": "COCO_7.jpg", "width": 100, "height": 80}
BOXES = [
    {"id": 70, "image_id": 7, "category_id": 18, "bbox": [10, 5, 20, 30], "iscrowd": 0},
    {"id": 71, "image_id": 7, "category_id": 18, "bbox": [50, 5, 20, 30], "iscrowd": 0},
    {"id": 72, "image_id": 7, "category_id": 1, "bbox": [0, 0, 90, 70], "iscrowd": 1},
]
INSTANCES = {"images": [IMAGE], "annotations": BOXES, "categories": [{"id": 18, "name": "dog"}]}
CANDIDATES = [{"bounding_box": [90, 0, 30, 30], "predicted_object_name": "dog"}] * 2
REFEXP = {"refexp_id": 0, "raw": "A dog on the left."}


def refs(text, split="testA"):
    sentences = [{"sent_id": 0, "raw": text}]
    ref = {"ann_id": 70, "image_id": 7, "file_name": "COCO_7_0.jpg", "split": split, "sentences": sentences}
    return pickle.dumps([ref], protocol=0)


@pytest.fixture
def root(tmp_path, make_photo, make_file):
    make_photo("images/mscoco/images/train2014/COCO_7.jpg")
    for name in ("refcoco", "refcoco+"):
        make_file(f"{name}/instances.json", INSTANCES)
        make_file(f"{name}/refs(unc).p", refs(f"dog of {name}"))
    make_file("refcoco/refs(google).p", refs("split by google", "train"))
    described = {"annotation_id": 70, "image_id": 7, "refexp_ids": [0], "region_candidates": CANDIDATES}
    make_file("gref/google_refexp_val_201511_release.json", {"annotations": [described], "refexps": [REFEXP]})
    return tmp_path


def test_refer_sets_pool_by_photo_and_annotation(root):
    dataset = read_grounding([root], Splitting())
    (photo,) = dataset.photos
    assert (photo.id, photo.split) == (7, "test")
    assert [(region.id, region.category) for region in photo.regions] == [(70, "dog"), (71, "dog")]
    assert [(each.id, each.text, each.source, each.subset) for each in photo.regions[0].sentences] == [
        ("refcoco:0", "dog of refcoco", "refcoco", "testA"),
        ("refcoco+:0", "dog of refcoco+", "refcoco+", "testA"),
    ]
    assert [problem.kind for problem in dataset.problems] == ["crowd boxes"]


@pytest.mark.parametrize(
    ("path", "text"), [("refcoco", "dog of refcoco"), ("refcoco/refs(google).p", "split by google")]
)
def test_one_set_keeps_its_own_ids(root, path, text):
    (sentence,) = read_grounding([root / path], Splitting()).photos[0].regions[0].sentences
    assert (sentence.id, sentence.text) == (0, text)


def test_a_pickle_is_never_run(root, make_file):
    marker = root / "made by the pickle"
    make_file("refcoco/refs(unc).p", f"cos\nmkdir\n(V{marker}\ntR.".encode())
    with pytest.raises(DeixisError, match=r"names os\.mkdir"):
        read_grounding([root], Splitting())
    assert not marker.exists()
    make_file("refcoco/refs(unc).p", refs("cut off")[:40])
    with pytest.raises(DeixisError, match="not a sound pickle"):
        read_grounding([root], Splitting())


def test_both_gref_layouts_read_alike(root, make_file):
    (photo,) = read_grounding([root / "gref"], Splitting()).photos
    assert (photo.split, photo.detections) == ("val", (DetectedBox((90, 0, 10, 30), "dog"),))
    assert [(each.id, each.source) for each in photo.regions[0].sentences] == [(0, "gref")]

    image = {"image_id": 7, "file_name": "COCO_7.jpg", "region_candidates": CANDIDATES}
    box = {"annotation_id": 70, "image_id": 7, "category_id": 18, "bbox": [10, 5, 20, 30], "refexp_ids": [0]}
    aligned = {"images": {"7": image}, "annotations": {"70": box}, "refexps": {"0": REFEXP}}
    make_file("gref/google_refexp_val_201511_coco_aligned.json", aligned)
    assert read_grounding([root / "gref"], Splitting()).photos == [photo]

    for path in root.glob("*/instances.json"):
        path.unlink()
    assert read_grounding([root / "gref"], Splitting()).photos[0].regions == photo.regions[:1]
    with pytest.raises(DeixisError, match="instances_train2014"):
        read_grounding([root / "gref/google_refexp_val_201511_release.json"], Splitting())


def test_gref_keeps_its_ids_when_pooled(root):
    photos = read_grounding([root / "refcoco", root / "gref"], Splitting(keep_leaks=True)).photos
    assert [photo.regions[0].sentences[0].id for photo in photos] == [0, "refcoco:0"]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [((80, 100), [(1, (10, 5, 20, 30))]), ((100, 80), [(6, (45, 10, 30, 20))]), ((200, 160), [])],
)
def test_the_declared_size_decides_the_frame(make_photo, make_file, declared, expected):
    make_photo("COCO_7.jpg", orientation=6)
    image = {**IMAGE, "width": declared[0], "height": declared[1]}
    dataset = read_boxes(make_file("instances.json", {"images": [image], "annotations": BOXES[:1]}))
    assert [(photo.box_orientation, photo.regions[0].box) for photo in dataset.photos] == expected
    assert sum(problem.loses_photo for problem in dataset.problems) == 1 - len(expected)


def test_a_bare_instances_file_is_read_in_silence(make_photo, make_file, capsys):
    path = make_photo("images/day 1/a.jpg")
    content = {
        "images": [{"id": "007", "file_name": "day 1\\a.jpg"}],
        "annotations": [{**BOXES[0], "id": "b", "image_id": "007"}, BOXES[1]],
    }
    dataset = read_boxes(make_file("annotations/boxes.json", content, "utf-8-sig"))
    (photo,) = dataset.photos
    assert (photo.id, photo.path, photo.split, photo.regions[0].id) == ("007", str(path), "train", "b")
    assert [problem.kind for problem in dataset.problems] == ["boxes of unlisted photos"]
    assert capsys.readouterr().out == ""


def test_a_faulty_record_is_named(make_file):
    content = {"images": [IMAGE], "annotations": [BOXES[0], {"id": 1, "image_id": 7}]}
    with pytest.raises(DeixisError, match=r"annotations\[1\]\.bbox: field required"):
        read_boxes(make_file("instances.json", content))


def test_the_real_sample_has_its_published_counts(shared_data):
    photos = read_grounding([shared_data / "refexp"], Splitting()).photos
    assert Counter(photo.split for photo in photos) == {"train": 862, "val": 80, "test": 185}
    assert sum(len(photo.regions) for photo in photos) == 10_871 - 83
    sentences = [each for photo in photos for region in photo.regions for each in region.sentences]
    assert Counter(each.source for each in sentences) == {"refcoco": 8014, "refcoco+": 7940}
    assert len({each.id for each in sentences}) == len(sentences)


def test_reading_needs_no_tensorflow():
    modules = ("reading.sources", "reading.corpus", "stored.examples")
    imports = "; ".join(f"import deixis.data.{module}" for module in modules)
    subprocess.run([sys.executable, "-c", f"{imports}; import sys; sys.exit('tensorflow' in sys.modules)"], check=True)


def test_photos_come_in_order_of_id_with_numbers_first(make_photo, make_file):
    ids = [-3, 2, 10, 2**70, "11", "a", "a.b"]
    images = [{"id": each, "file_name": make_photo(f"{index}.jpg").name} for index, each in enumerate(ids[::-1])]
    dataset = read_boxes(make_file("instances.json", {"images": images, "annotations": []}))
    assert [photo.id for photo in dataset.photos] == ids
