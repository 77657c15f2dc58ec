"""Data sets in each writable format, written and read here without any of deixis's code.

A set is a list of photos, each a dictionary of `name`, `split` and `objects`. An object has a `box`, a `class`, a
`polygon`, `keypoints`, `phrases`, and `own`, which is whatever else its format keeps.
A format reads back what it holds.
"""

import csv
import json
import pickle
from xml.etree import ElementTree

import numpy as np
import yaml
from PIL import Image

WIDTH, HEIGHT = 200, 100
CLASSES = ["Car", "car", "big dog", "unused"]
NAMES = ["IMG_7.JPG", "café.jpeg", "b.bmp", "z.1.png", "leak.jpg", "its twin.jpg", "a.webp"]


def random_set(seed, splits):
    """Its classes differ only by case, and two of its photos have the same bytes."""
    random, photos = np.random.default_rng(seed), []
    ids = iter(random.permutation(100).tolist())
    for number, name in enumerate(NAMES):
        objects = []
        for place in range(random.integers(2, 4)):
            x, y, width, height = (2 * random.integers((2, 2, 4, 4), (10, 20, 15, 20))).tolist()
            x, id = x + 60 * place, next(ids)
            objects.append(
                {
                    "id": id,
                    "box": [x, y, width, height],
                    "class": CLASSES[random.integers(3)],
                    "polygon": [x, y, x + width, y + 2, x + 4, y + height],
                    "keypoints": [x + 2, y + 4],
                    "phrases": {3 * id + n: f"Thing  {id}, said {n} times" for n in (1, 2)},
                }
            )
        photos.append({"id": 90 - 7 * number, "name": name, "split": splits[number % len(splits)], "objects": objects})
    return photos


def _save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def _shoot(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    seed = NAMES.index(path.name.replace("its twin", "leak"))
    pixels = np.random.default_rng(seed).integers(0, 256, (HEIGHT // 10, WIDTH // 10, 3), np.uint8)
    Image.fromarray(pixels).resize((WIDTH, HEIGHT)).save(path)


def _by_split(photos):
    return {split: [each for each in photos if each["split"] == split] for split in {each["split"] for each in photos}}


def _split_in(path):
    return next((split for split in ("train", "val", "test") if split in path), None)


def _photo(name, split, objects, **own):
    return {"name": name, "split": split, "objects": objects, "own": own}


def _instances(photos):
    images = [
        {"id": photo["id"], "file_name": f"day 1/{photo['name']}", "width": WIDTH, "height": HEIGHT, "license": 3}
        for photo in photos
    ]
    annotations = [
        {
            "id": each["id"],
            "image_id": photo["id"],
            "category_id": 5 * CLASSES.index(each["class"]),
            "bbox": each["box"],
            "segmentation": [each["polygon"]],
            "keypoints": [*each["keypoints"], 2],
            "iscrowd": 0,
            "attributes": {"plate": f"AB {each['id']}"},
        }
        for photo in photos
        for each in photo["objects"]
    ]
    runs = {"size": [HEIGHT, WIDTH], "counts": [0, 500, WIDTH * HEIGHT - 500]}
    crowd = {"category_id": 0, "bbox": [0, 0, 5, HEIGHT], "segmentation": runs, "area": 500, "iscrowd": 1}
    annotations += [{"id": 1000 + photo["id"], "image_id": photo["id"], **crowd} for photo in photos]
    categories = [{"id": 5 * number, "name": name, "keypoints": ["nose"]} for number, name in enumerate(CLASSES)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return json.dumps({"info": {"year": 2019}, "licenses": [{"id": 3, "name": "CC0"}], **content})


def _read_instances(path, split):
    content = json.loads(path.read_text())
    names = {each["id"]: each["name"] for each in content["categories"]}
    about = {key: content[key] for key in ("info", "licenses", "categories")}
    for image in content["images"]:
        its = [each for each in content["annotations"] if each["image_id"] == image["id"]]
        objects = [
            {
                "box": each["bbox"],
                "class": names[each["category_id"]],
                "polygon": (each["segmentation"] or [[]])[0],
                "keypoints": each.get("keypoints", [])[:2],
                "own": {"id": each["id"], "attributes": each.get("attributes")},
            }
            for each in its
            if not each["iscrowd"]
        ]
        yield _photo(image["file_name"], split, objects, crowds=[c for c in its if c["iscrowd"]], image=image, **about)


def write_coco(folder, photos):
    for split, some in _by_split(photos).items():
        _save(folder / f"annotations/instances_{split or 'all'}.json", _instances(some))
    for photo in photos:
        _shoot(folder / "images/day 1" / photo["name"])


def read_coco(folder):
    for path in folder.glob("annotations/*.json"):
        yield from _read_instances(path, _split_in(path.name))


def write_refer(folder, photos):
    refs = [
        {
            "ref_id": 500 + each["id"],
            "ann_id": each["id"],
            "image_id": photo["id"],
            "category_id": 5 * CLASSES.index(each["class"]),
            "split": {"test": "testB", None: "train"}.get(photo["split"], photo["split"]),
            "sent_ids": list(each["phrases"]),
            "sentences": [{"sent_id": id, "raw": text, "sent": text.lower()} for id, text in each["phrases"].items()],
        }
        for photo in photos
        for each in photo["objects"]
    ]
    _save(folder / "refcoco/refs(unc).p", pickle.dumps(refs, protocol=2))
    _save(folder / "refcoco/instances.json", _instances(photos))
    for photo in photos:
        _shoot(folder / "images/day 1" / photo["name"])


def read_refer(folder):
    (path,) = folder.glob("*/refs(*).p")
    refs = {each["ann_id"]: each for each in pickle.loads(path.read_bytes())}
    for photo in _read_instances(path.with_name("instances.json"), None):
        for each in photo["objects"]:
            ref = refs.get(each["own"]["id"], {"sentences": []})
            each["phrases"] = [said["raw"] for said in ref["sentences"]]
            each["own"] |= {key: ref.get(key) for key in ("ref_id", "split", "sent_ids")}
        yield photo


def write_odvg(folder, photos):
    def line(photo):
        instances = [
            {"bbox": _corners(each["box"]), "label": CLASSES.index(each["class"]), "category": each["class"]}
            | {"track": each["id"]}
            for each in photo["objects"]
        ]
        size = {"height": HEIGHT, "width": WIDTH}
        return {"filename": photo["name"], **size, "detection": {"instances": instances}, "camera": photo["id"]}

    for split, some in _by_split(photos).items():
        _save(folder / f"{split or 'all'}_od.jsonl", "".join(json.dumps(line(each)) + "\n" for each in some))
    _save(folder / "label_map.json", json.dumps(dict(enumerate(CLASSES))))
    for photo in photos:
        _shoot(folder / "images" / photo["name"])


def read_odvg(folder):
    names = json.loads((folder / "label_map.json").read_text())
    for path in folder.glob("*.jsonl"):
        for line in map(json.loads, path.read_text().splitlines()):
            objects = [
                {"box": _sizes(*each["bbox"]), "class": each["category"], "own": each.get("track")}
                for each in line["detection"]["instances"]
                if names[str(each["label"])] == each["category"]
            ]
            yield _photo(line["filename"], _split_in(path.name), objects, camera=line.get("camera"), names=names)


def write_yolo(folder, photos):
    for photo in photos:
        _shoot(folder / "images" / (photo["split"] or "") / photo["name"])
        points = (np.reshape(each["polygon"], (-1, 2)) / (WIDTH, HEIGHT) for each in photo["objects"])
        numbers = (CLASSES.index(each["class"]) for each in photo["objects"])
        rows = "".join(f"{n} {' '.join(map(str, each.flat))}\n" for n, each in zip(numbers, points, strict=True))
        _save((folder / "labels" / (photo["split"] or "") / photo["name"]).with_suffix(".txt"), rows)
    splits = {split: f"images/{split}" for split in _by_split(photos) if split}
    _save(folder / "data.yaml", yaml.safe_dump({**splits, "names": dict(enumerate(CLASSES))}))


def read_yolo(folder):
    names = yaml.safe_load((folder / "data.yaml").read_text())["names"]
    for path in filter(lambda path: path.is_file(), (folder / "images").rglob("*")):
        name, objects = path.relative_to(folder / "images"), []
        for row in (folder / "labels" / name).with_suffix(".txt").read_text().splitlines():
            number, *fractions = row.split()
            points = np.reshape(list(map(float, fractions)), (-1, 2)) * (WIDTH, HEIGHT)
            box = _sizes(*points.min(axis=0), *points.max(axis=0))
            objects.append({"box": box, "class": names[int(number)], "polygon": points.ravel().tolist()})
        yield _photo(path.name, _split_in(name.parts), objects, names=names)


def write_voc(folder, photos):
    def bndbox(corners):
        return "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format(*corners)

    for photo in photos:
        _shoot(folder / "JPEGImages" / photo["name"])
        objects = "".join(
            f"<object><name>{each['class']}</name><pose>Left {each['id']}</pose><difficult>1</difficult>"
            f"{bndbox(_corners(each['box']))}</object>"
            for each in photo["objects"]
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>3</depth></size>"
        xml = f"<filename>{photo['name']}</filename><source><flickrid>{photo['id']}</flickrid></source>{size}{objects}"
        _save((folder / "Annotations" / photo["name"]).with_suffix(".xml"), f"<annotation>{xml}</annotation>")
    for split, some in _by_split(photos).items():
        if split:
            _save(folder / f"ImageSets/Main/{split}.txt", "\n".join(each["name"].rpartition(".")[0] for each in some))


def read_voc(folder):
    lists = (path for path in folder.glob("ImageSets/Main/*.txt") if path.stem in ("train", "val", "test"))
    splits = {stem: path.stem for path in lists for stem in path.read_text().splitlines()}
    for path in folder.glob("Annotations/*.xml"):
        root = ElementTree.parse(path)
        objects = [
            {
                "box": _sizes(*(float(each.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax"))),
                "class": each.findtext("name"),
                "own": [each.findtext("pose"), each.findtext("difficult")],
            }
            for each in root.iterfind("object")
        ]
        yield _photo(root.findtext("filename"), splits.get(path.stem), objects, id=root.findtext("source/flickrid"))


def write_table(folder, photos):
    for photo in photos:
        _shoot(folder / "day 1" / photo["name"])
    with (folder / "mine.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["Row", "Filename", "xmin", "ymin", "xmax", "ymax", "Label", "Phrase", "split"])
        table.writerows(
            [f"00{id}", f"day 1/{photo['name']}", *_corners(each["box"]), each["class"], text, photo["split"]]
            for photo in photos
            for each in photo["objects"]
            for id, text in each["phrases"].items()
        )


def read_table(folder):
    (path,), photos = folder.glob("*.csv"), {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in (table := csv.DictReader(file)):
            objects = photos.setdefault((row["Filename"], row["split"]), {})
            if row["xmin"]:
                box = _sizes(*(float(row[side]) for side in ("xmin", "ymin", "xmax", "ymax")))
                each = objects.setdefault(tuple(box), {"box": box, "class": row["Label"], "phrases": [], "own": []})
                each["phrases"].append(row["Phrase"])
                each["own"].append(row["Row"])
    for (name, split), objects in photos.items():
        yield _photo(name, split, list(objects.values()), header=table.fieldnames)


def _corners(box):
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def _sizes(left, top, right, bottom):
    return [left, top, right - left, bottom - top]


FORMATS = {
    "coco": (write_coco, read_coco),
    "refer": (write_refer, read_refer),
    "odvg": (write_odvg, read_odvg),
    "yolo": (write_yolo, read_yolo),
    "voc": (write_voc, read_voc),
    "table": (write_table, read_table),
}
