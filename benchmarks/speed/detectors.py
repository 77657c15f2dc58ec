"""Trained detectors in ONNX Runtime, beside their SavedModel and the detectors that a user might train instead.

Our times include resizing the photo and suppressing duplicates. The peers' are of their networks alone.
"""

import itertools
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

import deixis
from benchmarks.speed.questions import afresh, resized
from benchmarks.speed.timing import Line, faster, medians, within
from deixis.data.dataset import Photo
from deixis.serving.runtime.predictor import open_model
from deixis.serving.runtime.queries import PhotoQueries

PHOTOS = 8


def lines(photos: Sequence[Photo], peer_python: str, usual: Path, fast: Path) -> Iterator[Line]:
    """`usual` and `fast` are runs of `train`, without and with `--fast`, on the data set that `photos` are from."""
    with tempfile.TemporaryDirectory() as scratch, closing(open_model(usual, "detect")) as saved:
        folder = Path(scratch)
        script = Path(__file__).with_name("peer_detectors.py")
        subprocess.run([peer_python, "-P", script, folder], check=True, stdout=subprocess.DEVNULL)
        paths, changes = [resized(photo, folder) for photo in photos[:PHOTOS]], itertools.count()
        pixels = [np.asarray(Image.open(path)) for path in paths]
        works = (
            lambda: [PhotoQueries(saved, afresh(path, next(changes))).detect() for path in paths],
            *(_running(deixis.export(run, "onnx", folder / f"{run.name}.onnx"), pixels) for run in (usual, fast)),
            *(_running(folder / f"{peer}.onnx", pixels) for peer in ("YOLO11n", "RF-DETR-N")),
        )
        by_saved, by_onnx, by_fast, yolo, rf_detr = (each / len(paths) for each in medians(*works, rounds=3))
    yield faster("`detect` by the ONNX export, against its SavedModel", by_onnx, by_saved, 2)
    yield faster("the ONNX export of `train --fast`, against RF-DETR-N", by_fast, rf_detr, 1)
    yield within("the ONNX export of `train --fast`, against YOLO11n", by_fast, yolo, 3)


def _running(file: Path, photos: Sequence[np.ndarray]) -> Callable[[], object]:
    """One pass for each of `photos`. A peer takes a tensor of its own fixed shape in their place."""
    options = onnxruntime.SessionOptions()
    # Its threads would otherwise spin on, and slow whichever model's turn comes next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(file, options)
    (given,) = session.get_inputs()
    if given.name != "pixels":
        photos = [np.random.default_rng(0).random(given.shape, np.float32)] * len(photos)
    return lambda: list(map(partial(session.run, None), ({given.name: each} for each in photos)))
