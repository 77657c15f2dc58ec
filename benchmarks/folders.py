"""Times a second phrase about many photos, and scores an ONNX export and thresholds: `python -m benchmarks.folders`.

Each part takes a model from `deixis train`, and the data that it was trained on.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime

import deixis
from benchmarks.scale import copied
from deixis.api.asking import folder_of, model_for, model_with
from deixis.api.scoring import Scope
from deixis.core.progress import progress
from deixis.data.dataset import Box, DetectedBox, Photo
from deixis.data.media.pixels import read_pixels
from deixis.data.media.stills import probe_all
from deixis.evaluation.metrics.average_precision import Matched
from deixis.evaluation.metrics.thresholds import THRESHOLDS, held_out_curves
from deixis.evaluation.tables import Table
from deixis.serving.export.card import read_card
from deixis.serving.runtime.queries import ExportedReader
from deixis.serving.runtime.recalling import Sightings


def second_phrase(model: str, photos: list[Photo], phrases: list[str], count: int, scratch: Path) -> Table:
    """The networks really see `photos`. The rest are copies with other bytes, which are given what was kept of those.

    Each phrase is then a whole command in a new process.
    """
    os.environ["DEIXIS_CACHE"] = str(scratch / "cache")
    (folder := scratch / "photos").mkdir()
    (originals := scratch / "originals").mkdir()
    for number, photo in enumerate(photos):
        (originals / f"{number}{Path(photo.path).suffix}").symlink_to(photo.path)
    started = time.monotonic()
    deixis.detect(originals, model=model)
    rows = [[f"the first question, for {len(photos)} photos", f"{time.monotonic() - started:.0f}"]]
    sightings = Sightings.of(model_with("locate", model))
    assert sightings is not None
    copies = list(islice(copied(photos, -(-count // len(photos)), folder), count))
    for (_, photo), info in zip(copies, probe_all([folder / name for name, _ in copies]), strict=True):
        sightings.light.put(info.digest, sightings.light.get(photo.digest))
    for phrase in phrases:
        started = time.monotonic()
        command = ["locate", folder, phrase, "--model", model, "--csv", scratch / "found.csv"]
        subprocess.run([sys.executable, "-m", "deixis.cli", *map(str, command)], check=True, stdout=sys.stderr)
        rows.append([f'"{phrase}", for {count:,}', f"{time.monotonic() - started:.0f}"])
    return Table("Asking a folder", ["", "seconds"], rows)


def onnx_against_saved_model(model: str, photos: list[Photo], scratch: Path) -> Table:
    session = onnxruntime.InferenceSession(deixis.export(model, "onnx", scratch / "detector.onnx"))
    names, saved = list(read_card(folder_of(model, "refexp"))["classes"]), model_for(model, "refexp", "locate")

    def by_onnx(photo: Photo) -> tuple[DetectedBox, ...]:
        boxes, ids, confidences = (part.tolist() for part in session.run(None, {"pixels": read_pixels(photo).numpy()}))
        return tuple(map(DetectedBox, map(Box._make, boxes), map(names.__getitem__, ids), confidences))

    rows = []
    for name, detect in (("SavedModel", lambda photo: ExportedReader(saved, photo).detect()), ("ONNX", by_onnx)):
        detected = [replace(photo, detections=detect(photo)) for photo in progress(name, photos, unit="photo")]
        rows.append([name, *(f"{100 * each.value:.2f}" for each in Matched(detected).average_precisions().values())])
    return Table(f"Detecting in {len(photos)} photos", ["", "AP50", "AP50:95"], rows)


def thresholds_on_other_photos(model: str) -> Table:
    """Chosen on `val` alone, which is about half of what `detect` goes by, and tried on `test`."""
    scores = read_card(folder_of(model, "refexp"))["scores"]
    val, test = (held_out_curves({"scores": {split: scores[split]}}) for split in ("val", "test"))
    rows = []
    for measure, wanted in (("recall", 0.8), ("precision", 0.9)):
        chosen = {name: curve.point_for(measure, wanted) for name, curve in val.items() if name in test}
        reached = [name for name, point in chosen.items() if getattr(point, measure) >= wanted]
        tried = [getattr(test[name].points[THRESHOLDS.index(chosen[name].threshold)], measure) for name in reached]
        rows.append([f"--{measure} {wanted}", f"{len(reached)} of {len(chosen)}", f"{np.mean(tried):.2f}"])
    return Table("Thresholds", ["", "classes that reach it on val", "their mean on test"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["phrase", "onnx", "thresholds"])
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--phrases", nargs="+", default=["people without a helmet", "the leftmost person"])
    parser.add_argument("--photos", type=int, default=10_000)
    options = parser.parse_args()
    scope = Scope([options.data], "test", options.model, None)
    photos = scope.photos(scope.read_boxes, "refexp")
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "phrase":
            print(second_phrase(options.model, photos, options.phrases, options.photos, Path(scratch)))
        elif options.what == "onnx":
            print(onnx_against_saved_model(options.model, photos, Path(scratch)))
        else:
            print(thresholds_on_other_photos(options.model))


if __name__ == "__main__":
    main()
