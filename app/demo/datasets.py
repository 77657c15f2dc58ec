"""Writes drawn scenes in the formats that real data sets come in."""

import io
import json
import pickle
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deixis.core.files import atomically
from deixis.demo.scenes import HEIGHT, KINDS, WIDTH, ToyScene, arrange, caption_of, expressions, paint

NEW_WORD = "star"
CAPTIONS_PER_PHOTO = 4


def write_yolo_data(folder: Path, counts: dict[str, int], kinds: Sequence[str] = (*KINDS, NEW_WORD)) -> Path:
    """Boxes alone, as YOLO's tools write them, with `counts` photos in each split. Returns the last photo."""
    draw = random.Random(2)
    for number, split in enumerate(split for split, count in counts.items() for _ in range(count)):
        shown = [draw.choice(kinds)] * 2 + draw.choices(kinds, k=draw.randint(1, 4))
        scene = arrange(draw.sample(shown, len(shown)), draw)
        photo = folder / split / "images" / _save_photo(scene, folder / split / "images", number)["file_name"]
        rows = (
            f"{kinds.index(toy.kind)} {(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} {w / WIDTH} {h / HEIGHT}\n"
            for toy in scene.toys
            for x, y, w, h in [toy.box]
        )
        _save(folder / split / "labels" / f"{photo.stem}.txt", "".join(rows).encode())
    listing = "".join(f"{split}: {split}/images\n" for split in counts) + f"names: [{', '.join(kinds)}]\n"
    _save(folder / "data.yaml", listing.encode())
    return photo


def write_refexp_data(folder: Path, counts: dict[str, int]) -> tuple[Path, ToyScene]:
    """The `refer` layout, with `counts` photos in each split. Returns the last photo, to try things on."""
    draw = random.Random(0)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    refs: list[dict[str, Any]] = []
    for number, split in enumerate(split for split, count in counts.items() for _ in range(count)):
        kinds = [draw.choice(KINDS)] * 2 + draw.choices(KINDS, k=draw.randint(1, 2))
        scene = arrange(draw.sample(kinds, len(kinds)), draw)
        images.append(_save_photo(scene, folder / "images", number))
        for toy in scene.toys:
            ids = {"image_id": number, "category_id": KINDS.index(toy.kind)}
            annotations.append({**ids, "id": len(annotations), "bbox": list(toy.box), "iscrowd": 0})
            sentences = [
                {"sent_id": 10 * len(refs) + index, "raw": text, "sent": text, "tokens": text.split()}
                for index, text in enumerate(expressions(toy, scene))
            ]
            refs.append({**ids, "ref_id": len(refs), "ann_id": len(refs), "split": split, "sentences": sentences})
    categories = [{"id": index, "name": kind} for index, kind in enumerate(KINDS)]
    instances = {"images": images, "annotations": annotations, "categories": categories}
    _save(folder / "toys" / "instances.json", json.dumps(instances).encode())
    _save(folder / "toys" / "refs(unc).p", pickle.dumps(refs, protocol=2))
    return folder / "images" / images[-1]["file_name"], scene


def write_caption_data(folder: Path, counts: dict[str, int], sentences: int, examples: int) -> Path:
    """COCO captions in `captions/`, unpaired text in `text.txt` and photos of the new word in `objects/`.

    Returns a test photo of the new word.
    """
    draw = random.Random(1)
    kinds = (*KINDS, NEW_WORD)

    def scene_of(kind: str) -> ToyScene:
        return arrange([kind] * draw.choice([1, 1, 2]), draw)

    number = 0
    for split, count in counts.items():
        images, annotations = [], []
        for index in range(count):
            number += 1
            scene = scene_of(kinds[(index - count) % len(kinds)])  # The last shows the new word.
            images.append(_save_photo(scene, folder / "captions" / "images", number))
            annotations += [
                {"id": number * CAPTIONS_PER_PHOTO + k, "image_id": number, "caption": caption_of(scene, draw)}
                for k in range(CAPTIONS_PER_PHOTO)
            ]
        content = json.dumps({"images": images, "annotations": annotations})
        _save(folder / "captions" / f"captions_{split}.json", content.encode())
    text = "".join(caption_of(scene_of(draw.choice(kinds)), draw) + "\n" for _ in range(sentences))
    _save(folder / "text.txt", text.encode())
    for index in range(examples):
        _save_photo(scene_of(NEW_WORD), folder / "objects" / NEW_WORD, index)
    return folder / "captions" / "images" / images[-1]["file_name"]


def _save_photo(scene: ToyScene, folder: Path, number: int) -> dict[str, Any]:
    encoded, name = io.BytesIO(), f"{number:04}.jpg"
    paint(scene).save(encoded, "JPEG", quality=92)
    _save(folder / name, encoded.getvalue())
    return {"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT}


def _save(path: Path, content: bytes) -> None:
    """Leaves an unchanged file alone, so that a second demo finds nothing to redo."""
    if not (path.is_file() and path.read_bytes() == content):
        with atomically(path) as draft:
            draft.write_bytes(content)
