"""Trains the detector's head that comes with the package: `python -m deploy.pretrain_detector INSTANCES.json`.

It learns from a file of COCO's boxes. No photo of a set that the detector is scored on may be among them.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import keras
import numpy as np

from deixis.core.progress import progress
from deixis.data.dataset import Photo
from deixis.data.reading.sources import read_boxes
from deixis.models.detectors.dense.cached import CachedViews
from deixis.models.detectors.dense.detector import DenseDetector
from deixis.models.detectors.dense.examples import Example
from deixis.models.detectors.dense.fitting import Fitter
from deixis.models.detectors.dense.pretraining import SHIPPED_HEAD, WHITENER_FOR_BASE, shipped_weights
from deixis.models.detectors.dense.settings import DINOV2, DINOV2_BASE, DenseSettings
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PLAIN, BoxedPhoto
from deixis.models.detectors.dense.whitening import Whitener
from deixis.models.settings import TrainingSettings
from deixis.models.weights import save_weights, write_arrays

GRID, CROP = 21, 16
"""The grid suits photos whose short side is about 224 pixels."""
PHOTOS_FOR_BASE = 150
WATCHED = 16
"""Photos that are held out for the learning curve."""


def save_whitener_for_base(whitener: Whitener, photos: Sequence[Photo], out: Path) -> None:
    """By ridge regression, from DINOv2-base's features of a cell to what `whitener` makes of DINOv2-small's."""

    def cells(backbone: str) -> np.ndarray:
        views, some = CachedViews(DenseSettings(weights=backbone), GRID), photos[:PHOTOS_FOR_BASE]
        maps = (views.features_of(photo)[..., :-PIXEL_CHANNELS] for photo in progress(backbone, some, unit="photo"))
        return np.concatenate([each.reshape(-1, each.shape[-1]) for each in maps], dtype=np.float32)

    wanted, given = np.asarray(whitener.project(cells(DINOV2))), cells(DINOV2_BASE)
    given -= (mean := given.mean(0))
    ridge = 0.01 * given.var() * len(given) * np.eye(given.shape[1])
    kernel = np.linalg.solve(given.T @ given + ridge, given.T @ wanted)
    write_arrays(out, {"whitener.kernel": kernel, "whitener.bias": wanted.mean(0) - mean @ kernel})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", type=Path)
    parser.add_argument("--out", type=Path, default=SHIPPED_HEAD)
    parser.add_argument("--work", type=Path, default=Path("runs/pretraining"), help="for checkpoints and logs")
    parser.add_argument("--steps", type=int, default=14_000)
    options = parser.parse_args()
    keras.utils.set_random_seed(0)
    photos = [photo for photo in read_boxes(options.instances).photos if photo.regions]
    classes = sorted({region.category for photo in photos for region in photo.regions})
    views = CachedViews(settings := DenseSettings(grid=GRID), GRID)
    examples = [
        Example.of(BoxedPhoto.of(photo, classes), PLAIN, partial(views.features_of, photo, PLAIN)) for photo in photos
    ]
    (channels,) = {example.load().shape[2] for example in progress("features", examples, unit="photo")}

    detector = DenseDetector(classes, [0] * len(classes), channels, settings)
    fitter = Fitter(detector, np.random.default_rng(0))
    fitter.fit_whitener(examples[WATCHED:])
    training = TrainingSettings(
        epochs=(epochs := max(options.steps // 1000, 1)),
        steps_per_epoch=options.steps // epochs,
        batch_size=12,
        learning_rate=4e-3,
        weight_decay=0.05,
    )
    fitter.fit_head(examples[WATCHED:], examples[:WATCHED], CROP, training, options.work, options.work / "logs")
    save_weights(detector.whitener.named_weights() | shipped_weights(detector.head), options.out, "float16")
    save_whitener_for_base(detector.whitener, photos, options.out.with_name(WHITENER_FOR_BASE.name))


if __name__ == "__main__":
    main()
