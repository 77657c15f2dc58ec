"""Reads made-up annotation files of full COCO's size, and fails if either takes 4 GB."""

import argparse
import io
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from PIL import Image

from deixis.core.progress import progress
from deixis.data.reading.sources import read_boxes, read_captions
from deixis.data.splitting.splits import Splitting
from deixis.evaluation.tables import Table

PHOTOS, BOXES, CAPTIONS = 83_000, 600_000, 400_000
MASK_POINTS = 30
SIDE = 64
MOST_GIGABYTES = 4


def write_photos(folder: Path) -> list[dict[str, Any]]:
    """One picture, with other bytes after its end each time, so that no two count as one photo."""
    picture = io.BytesIO()
    Image.new("RGB", (SIDE, SIDE)).save(picture, "JPEG")
    (folder / "images").mkdir()
    images = [
        {"id": n, "file_name": f"COCO_train2014_{n:012}.jpg", "width": SIDE, "height": SIDE} for n in range(PHOTOS)
    ]
    for image in progress("photos", images, unit="photo"):
        (folder / "images" / image["file_name"]).write_bytes(picture.getvalue() + str(image["id"]).encode())
    return images


def boxes(draw: random.Random) -> Iterator[dict[str, Any]]:
    masks = [[[round(draw.uniform(0, 640), 2) for _ in range(2 * MASK_POINTS)]] for _ in range(100)]
    for number in range(BOXES):
        box = [round(draw.uniform(2, SIDE / 2), 2) for _ in range(4)]
        facts = {"category_id": 1 + number % 10, "area": box[2] * box[3], "iscrowd": 0}
        yield {"id": number, "image_id": number % PHOTOS, "bbox": box, "segmentation": draw.choice(masks), **facts}


def captions(draw: random.Random) -> Iterator[dict[str, Any]]:
    words = [f"w{number}" for number in range(9_000)]
    for number in range(CAPTIONS):
        yield {"id": number, "image_id": number % PHOTOS, "caption": " ".join(draw.choices(words, k=11))}


def write_coco(path: Path, images: list[dict[str, Any]], annotations: Iterable[dict[str, Any]]) -> None:
    with path.open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "annotations": [')
        file.writelines(", " * bool(number) + json.dumps(each) for number, each in enumerate(annotations))
        file.write("]}")


def load(path: Path) -> tuple[int, float, float]:
    """The entries read, the seconds and the peak gigabytes."""
    started = time.perf_counter()
    dataset = read_boxes(path) if "instances" in path.name else read_captions([path], Splitting())
    entries = sum(len(photo.regions) + len(photo.captions) for photo in dataset.photos)
    return entries, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows, is_met = [], True
    with tempfile.TemporaryDirectory() as folder:
        images, draw = write_photos(Path(folder)), random.Random(0)
        for name, annotations, count in (("instances", boxes(draw), BOXES), ("captions", captions(draw), CAPTIONS)):
            write_coco(path := Path(folder, f"{name}_train.json"), images, annotations)
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                entries, seconds, gigabytes = fresh.submit(load, path).result()
            is_met &= entries == count and gigabytes < MOST_GIGABYTES
            rows.append(
                [name, f"{path.stat().st_size / 1e6:.0f}", f"{entries:,}", f"{seconds:.0f}", f"{gigabytes:.1f}"]
            )
    print(Table(f"Annotations of {PHOTOS:,} photos", ["file", "MB", "entries read", "seconds", "peak GB"], rows))
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
