"""Scores the served masks, from true boxes, against the masks that people drew in a COCO instances file."""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO

from deixis.api.asking import model_for
from deixis.core.progress import progress
from deixis.data.dataset import Box
from deixis.serving.runtime.queries import PhotoQueries

TARGET = 0.75
AREAS = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
"""COCO's own classes of size."""


def measure(folder: Path, photos: int | None, model: str | None) -> dict[str, float]:
    coco, segmenter = COCO(folder / "instances.json"), model_for(model, "segment", "segment")
    rows, seconds = [], []
    for number, image in enumerate(progress("masking", coco.loadImgs(sorted(coco.imgs)[:photos]), unit="photo")):
        objects = [each for each in coco.imgToAnns[image["id"]] if not each["iscrowd"]]
        start = time.process_time()
        queries = PhotoQueries(segmenter, (folder / "images" / image["file_name"]).read_bytes())
        masks = queries.segment([Box(*each["bbox"]) for each in objects])
        seconds.append((len(objects), time.process_time() - start))
        for each, mask in zip(objects, masks, strict=True):
            truth, filled = coco.annToMask(each) > 0, np.zeros(mask.size, bool)
            left, top, right, bottom = map(round, Box(*each["bbox"]).xyxy)
            filled[top:bottom, left:right] = True
            overlaps = [np.sum(truth & guess) / np.sum(truth | guess) for guess in (mask.decode(), filled)]
            rows.append((number, each["area"], *overlaps))

    photo_of, areas, ious, baseline = np.transpose(rows)
    by_photo = [ious[photo_of == number] for number in np.unique(photo_of)]
    draws = np.random.default_rng(0).integers(len(by_photo), size=(2_000, len(by_photo)))
    low, high = np.quantile([np.concatenate([by_photo[i] for i in draw]).mean() for draw in draws], [0.025, 0.975])
    a_box, a_photo = np.polyfit(*np.transpose(seconds), 1)
    figures = {"photos": len(by_photo), "objects": len(ious), "mean_iou": ious.mean(), "low": low, "high": high}
    figures |= {name: ious[(areas >= least) & (areas < most)].mean() for name, (least, most) in AREAS.items()}
    return figures | {"filled_box": baseline.mean(), "cpu_seconds_a_photo": a_photo, "cpu_seconds_a_box": a_box}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with instances.json and images/")
    parser.add_argument("--photos", type=int, help="only the first, by id")
    parser.add_argument("--model", help="default: the built-in one")
    arguments = parser.parse_args()
    measured = measure(arguments.folder, arguments.photos, arguments.model)
    print(json.dumps({name: round(value, 3) for name, value in measured.items()}, indent=1))
    sys.exit(bool(measured["mean_iou"] < TARGET))
