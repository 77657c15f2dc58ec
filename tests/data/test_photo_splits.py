import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from deixis.data.reading.assembly import assemble
from deixis.data.reading.sources import read_data
from deixis.data.splitting.by_photo import LOOKALIKES
from deixis.data.splitting.splits import Splitting
from tests.data.test_formats import kinds, said, splits


@pytest.fixture
def split(tmp_path, make_photo, make_file):
    """Takes each photo's name with the rest of its row, or with nothing for a box without a split."""

    def read(rows, **settings):
        for name in rows:
            (tmp_path / name).exists() or make_photo(name)
        lines = [f"{name},{rest or '1,1,9,9,cat,,'}" for name, rest in rows.items()]
        path = make_file("boxes.csv", "\n".join(["image,x,y,w,h,class,split,text", *lines]))
        return assemble(read_data([path]).annotations, Splitting(**settings))

    return read


def counts(dataset):
    return [sum(photo.split == split for photo in dataset.photos) for split in ("train", "val", "test")]


def splits_by_prefix(dataset, length):
    found = defaultdict(set)
    for name, split in splits(dataset).items():
        found[name[:length]].add(split)
    return sorted(map(sorted, found.values()))


def shoot(path, scene, take):
    """Takes of one scene differ by a little noise and light."""
    pixels = np.random.default_rng(scene).integers(0, 200, (8, 10, 3)).repeat(10, 0).repeat(10, 1)
    Image.fromarray((pixels + np.random.default_rng(take).integers(0, 20, pixels.shape) + take).astype(np.uint8)).save(
        path
    )
    return path.name


@pytest.mark.parametrize(("count", "expected"), [(1, [1, 0, 0]), (2, [1, 1, 0]), (3, [1, 1, 1]), (30, [24, 3, 3])])
def test_boxes_alone_get_a_seeded_split(split, count, expected):
    names = [f"{n}.jpg" for n in range(count)]
    dataset = split(dict.fromkeys(names))
    assert counts(dataset) == expected
    assert split(dict.fromkeys(names[::-1])).photos == dataset.photos
    assert count < 30 or splits(split(dict.fromkeys(names), seed=1)) != splits(dataset)


def test_val_is_taken_from_train(split):
    assert counts(split({f"{n}.jpg": f"1,1,9,9,cat,{'test' if n < 5 else 'train'}," for n in range(25)})) == [18, 2, 5]


def test_empty_photos_are_kept_but_never_stand_alone_in_a_split(split):
    dataset = split({f"{n}.jpg": None if n < 3 else ",,,,,," for n in range(23)})
    assert counts(dataset) == [17, 3, 3]
    assert Counter(photo.split for photo in dataset.photos if photo.regions) == {"train": 1, "val": 1, "test": 1}


def test_a_classs_only_photo_stays_in_train(split):
    rows = {f"{n}.jpg": f"1,1,9,9,{'cat' if n < 4 else f'class {n}'},," for n in range(12)}
    assert {photo.regions[0].category for photo in split(rows).photos if photo.split != "train"} == {"cat"}


@pytest.mark.parametrize("name", ["{0:02}_jpg.rf.{1}f.jpg", "{0:02}_mp4-{1}_jpg.jpg", "{0:02} frame_00{1}.jpg"])
def test_copies_and_frames_stay_together(split, name):
    dataset = split(dict.fromkeys(name.format(source, copy) for source in range(10) for copy in range(3)))
    assert splits_by_prefix(dataset, 2) == [["test"], *[["train"]] * 8, ["val"]]


@pytest.mark.parametrize("rest", [None, "1,1,9,9,cat,,the cat"])
def test_near_identical_photos_stay_together(tmp_path, split, rest):
    dataset = split(dict.fromkeys((shoot(tmp_path / f"{s}{t}.jpg", s, t) for s in range(10) for t in range(3)), rest))
    assert splits_by_prefix(dataset, 1) == [["test"], *[["train"]] * 8, ["val"]]
    assert not dataset.problems


@pytest.mark.parametrize("seed", range(4))
def test_a_scene_with_most_of_the_described_photos_is_trained_on(tmp_path, split, seed):
    names = (shoot(tmp_path / f"{s}{t}.jpg", s, t) for s in range(4) for t in range(1 if s else 9))
    dataset = split(dict.fromkeys(names, "1,1,9,9,cat,,the cat"), seed=seed)
    assert counts(dataset) == [10, 1, 1]


@pytest.mark.parametrize("rest", [None, "1,1,9,9,cat,,the cat"])
def test_one_scene_is_split_with_a_warning(tmp_path, split, rest):
    dataset = split(dict.fromkeys((shoot(tmp_path / f"{take}.jpg", 0, take) for take in range(20)), rest))
    assert counts(dataset) == [16, 2, 2]
    assert said(dataset, "20 photos look alike or are frames of one video, so scores will flatter")
    assert rest or kinds(dataset) == {LOOKALIKES: 1}


def test_copies_in_given_splits_go_to_the_last(tmp_path, make_photo, split):
    shutil.copy(make_photo("b.jpg"), tmp_path / "same as b.jpg")
    given = {"a.rf.1.jpg": "train", "a.rf.2.jpg": "val", "b.jpg": "train", "same as b.jpg": "test", "c.jpg": "train"}
    rows = {name: f"1,1,9,9,cat,{split}," for name, split in given.items()}
    dataset = split(rows)
    assert splits(dataset) == {"c.jpg": "train", "a.rf.1.jpg": "val", "a.rf.2.jpg": "val", "same as b.jpg": "test"}
    assert kinds(dataset) == {"photos in more than one split": 2}
    assert splits(split(rows, keep_leaks=True)) == given


def scenery(scene):
    """Its own smooth background, and the same two objects as every other."""
    background = np.random.default_rng(scene).integers(0, 256, (9, 12, 3), np.uint8)
    photo = Image.fromarray(background).resize((160, 120), Image.Resampling.BICUBIC)
    photo.paste("red", (20, 30, 60, 60))
    photo.paste("blue", (96, 60, 128, 96))
    return photo


@pytest.mark.parametrize(
    "augment",
    [
        ImageOps.mirror,
        lambda photo: photo.rotate(90, expand=True),
        lambda photo: ImageOps.flip(photo).rotate(14),
        lambda photo: photo.crop((35, 5, 155, 95)).resize(photo.size),
        lambda photo: photo.transform(photo.size, Image.Transform.AFFINE, (1, 0.15, -9, 0, 1, 0)),
        lambda photo: ImageEnhance.Brightness(photo.convert("L")).enhance(0.7),
    ],
    ids=["flipped", "on its side", "turned", "cropped", "sheared", "recoloured"],
)
def test_of_roboflows_namesakes_only_copies_move(tmp_path, split, augment):
    photos = {"1.rf.a.jpg": scenery(0), "1.rf.b.jpg": augment(scenery(0)), "1.rf.c.jpg": scenery(1)}
    for name, photo in photos.items():
        photo.save(tmp_path / name)
    dataset = split({name: f"1,1,9,9,cat,{'val' if '.a.' in name else 'train'}," for name in photos})
    assert splits(dataset) == {"1.rf.a.jpg": "val", "1.rf.b.jpg": "val", "1.rf.c.jpg": "train"}
    assert said(dataset, "moved to the split of their copies, so that scores don't flatter: 1 to val.")


def test_moving_copies_never_takes_a_classs_last_photo_from_train(split):
    given = {"a.rf.1": "owl,train", "a.rf.2": "owl,val", "b.rf.1": "owl,train", "b.rf.2": "owl,val", "c": "cat,train"}
    dataset = split({f"{name}.jpg": f"1,1,9,9,{rest}," for name, rest in given.items()})
    assert splits_by_prefix(dataset, 1) == [["train"], ["train"], ["val"]]
    assert {photo.regions[0].category for photo in dataset.photos if photo.split == "train"} == {"owl", "cat"}
    assert said(dataset, "1 to train, 1 to val.")


def test_a_real_export_whose_different_photos_share_names_keeps_its_split(shared_data):
    dataset = assemble(read_data([shared_data / "faults/roboflow-same-name"]).annotations, Splitting(by_photo=True))
    assert counts(dataset) == [8, 3, 0]
    assert not dataset.problems


def test_beside_sentences_undescribed_photos_are_dealt_only_when_asked(split):
    rows = {f"{n}.jpg": f"1,1,9,9,cat,,{'the cat' if n < 3 else ''}" for n in range(30)}
    assert counts(split(rows)) == [28, 1, 1]
    dataset = split(rows, by_photo=True)
    assert counts(dataset) == [24, 3, 3]
    assert sum(len(photo.regions[0].sentences) for photo in dataset.photos) == 3
