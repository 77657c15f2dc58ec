"""Which photos a detector's training takes for unlabelled, and which for empty."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from deixis.data.reading.assembly import assemble
from deixis.data.reading.discovery import NoAnnotationsError
from deixis.data.reading.sources import read_data
from deixis.data.reading.unlabelled import as_photos
from deixis.data.splitting.splits import ALL_TRAIN, Splitting

VOC = "<annotation><filename>{}.png</filename>{}</annotation>"
VOC_NUT = "<object><name>nut</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object>"
CVAT = """<annotations>
<image name="boxed.png" width="20" height="20"><box label="nut" xtl="2" ytl="2" xbr="9" ybr="9"/></image>
<image name="empty.png" width="20" height="20"><tag label="nothing"/></image>
<image name="new.png" width="20" height="20"/></annotations>"""
COCO = {
    "images": [
        {"id": id, "file_name": f"{name}.png", "width": 20, "height": 20} for id, name in enumerate(["boxed", "empty"])
    ],
    "annotations": [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [2, 2, 7, 7]}],
    "categories": [{"id": 1, "name": "nut"}],
}
FILES = {
    "yolo": {"boxed.txt": "0 0.3 0.3 0.4 0.4", "empty.txt": ""},
    "voc": {"boxed.xml": VOC.format("boxed", VOC_NUT), "empty.xml": VOC.format("empty", "")},
    "cvat": {"annotations.xml": CVAT},
    "coco": {"instances.json": json.dumps(COCO)},
    "table": {"boxes.csv": "image,x,y,width,height,category\nboxed.png,2,2,7,7,nut\nempty.png,,,,,\n"},
}


def folder_of(folder, files, *photos):
    for name in photos:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(list(name.encode())).integers(0, 255, (20, 20, 3), np.uint8)
        Image.fromarray(noise).save(folder / f"{name}.png")
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def read(*paths):
    data = read_data(paths, "boxes", for_detector=True)
    dataset = assemble(data.annotations, ALL_TRAIN)
    assert not [note for note in dataset.notes if "nothing" in note or "Left out" in note]
    boxes = {photo.path.rpartition("/")[2]: len(photo.regions) for photo in dataset.photos}
    return boxes, sorted(photo.path.rpartition("/")[2] for photo in as_photos(data.unlabelled, dataset.photos))


@pytest.mark.parametrize("format", FILES)
def test_only_a_photo_that_is_marked_as_empty_shows_nothing(format, tmp_path):
    folder_of(tmp_path, FILES[format], "boxed", "empty", "new", "later/another")
    assert read(tmp_path) == ({"boxed.png": 1, "empty.png": 0}, ["another.png", "new.png"])


def test_masks_copies_damaged_files_and_the_photos_of_test_are_not_learnt_from(tmp_path):
    files = {f"train/{name}": text for name, text in FILES["yolo"].items()} | {"train/damaged.jpg": "no photo"}
    files |= {"test/scored.txt": FILES["yolo"]["boxed.txt"]}
    folder_of(tmp_path, files, "train/boxed", "train/empty", "train/new", "masks/boxed", "test/scored", "test/kept")
    shutil.copy(tmp_path / "test/scored.png", tmp_path / "train/copy.png")
    assert read(tmp_path) == ({"boxed.png": 1, "empty.png": 0, "scored.png": 1}, ["new.png"])


def test_a_folder_of_photos_may_be_named_beside_the_data_but_not_alone(tmp_path):
    data, more = (
        folder_of(tmp_path / "a/data", FILES["voc"], "boxed", "empty"),
        folder_of(tmp_path / "b/more", {}, "new"),
    )
    assert read(data, more)[1] == ["new.png"]
    with pytest.raises(NoAnnotationsError, match="more holds 1 photo"):
        read(more)
    with pytest.raises(NoAnnotationsError):
        read_data([data, more], "boxes")


def test_only_the_photos_that_we_dealt_out_count_as_drawn(tmp_path):
    names = [*(f"train/{number}" for number in range(10)), "test/a", "test/b"]
    folder_of(tmp_path, {f"{name}.txt": FILES["yolo"]["boxed.txt"] for name in names}, *names)
    photos = assemble(read_data([tmp_path], "boxes").annotations, Splitting(val_share=0.2)).photos
    assert [photo.split for photo in photos if photo.is_drawn] == ["val", "val"]
