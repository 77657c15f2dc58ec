"""What a recipe can say about the dense detector, and how the rest follows from the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_BOXES
from deixis.models.detectors.dense.views import CLOSE_UP, PLAIN, BoxedPhoto, View, close_up
from deixis.models.pretrained import Network, PretrainedSettings
from deixis.models.settings import TrainingSettings

DINOV2 = "facebook/dinov2-small"
OVERLAP = 4
"""Cells that neighbouring tiles share."""
TRIAL_CROPS = 96
"""Half of `train` and half of `val`: the sample that shows whether a closer look is worth more crops."""
MOST_TRAIN_CROPS, MOST_HELD_OUT_CROPS = 600, 150
"""What a closer look learns from, and what it is judged on."""

_GRIDS = (16, 24, 32, 40, 48, 56, 64, 80, 96)  # Few, so that a changed data set mostly finds its features cached.
_SMALL_OBJECT_CELLS = 1.5
_USUAL_PHOTOS = 200
_FEATURE_GFLOPS = 28_000
"""For up to `_USUAL_PHOTOS`, at an effort of 1."""
_MOST_VIEWS = 16
_STEPS = 2800
_CELLS_A_STEP = 1600
_TRAINING_GFLOPS_A_CELL = 0.0037
_EPOCHS = 4


class DenseSettings(PretrainedSettings):
    """The detector that is trained. A key that is left empty follows from the data."""

    table: ClassVar = {"dense": Network("deixis.models.detectors.dense.labelling:ClassDetector", DINOV2, "Apache-2.0")}
    part = "detector"

    grid: int | None = Field(default=None, ge=4, le=128)
    """A photo is scaled to about `grid` × `grid` cells of 14 pixels, keeping its shape. Time grows with the area."""
    views: NonNegativeFloat | None = None
    """Augmented views of a training photo, on average. Photos of rare classes get more."""
    steps: PositiveInt | None = None
    """How many steps the head trains for."""
    learning_rate: PositiveFloat = 4e-3
    """The head's."""
    max_boxes: int | None = Field(default=None, ge=1, le=MAX_BOXES)
    """Keeps only so many of a photo's boxes, the best. By default it keeps every object."""
    seed: NonNegativeInt = 0
    """The seed of training."""


@dataclass(frozen=True)
class Plan:
    grid: int
    views: tuple[tuple[View, ...], ...]
    """For each training photo. The first is the plain view."""
    crop: int
    """Cells along the side of the squares of features that the head is trained on."""
    training: TrainingSettings
    feature_gflops: float
    """For every view and every photo to be scored, with nothing cached and a backbone of DINOv2-small's size."""
    training_gflops: float
    """Scaled so that one of them takes about as long as one of the features'."""

    @property
    def steps(self) -> int:
        return self.training.epochs * (self.training.steps_per_epoch or 0)


def plan(photos: Sequence[BoxedPhoto], scored: int, settings: DenseSettings, effort: float = 1.0) -> Plan:
    """How to train on `photos`, when `scored` more need only their plain view. The work grows with `effort`."""
    if not any(len(photo.boxes) for photo in photos):
        raise DeixisError("No training photo has a box, so there is nothing for a detector to learn. Add boxes.")
    everything = len(photos) + scored
    budget = effort * _FEATURE_GFLOPS * max(1, everything / _USUAL_PHOTOS)
    grid = settings.grid or _grid(photos, effort, 0.85 * budget / everything)
    plain_gflops = everything * _photo_gflops(grid)

    spare = min(budget - plain_gflops, effort * _FEATURE_GFLOPS) / _pass_gflops(CLOSE_UP**2)
    extra = np.clip(spare, 0, effort * _MOST_VIEWS * len(photos))
    counts = _share_out(photos, round(extra if settings.views is None else settings.views * len(photos)))
    may_turn = not _are_upright(photos)
    views = tuple(
        (PLAIN, *(close_up(photo, number, grid, may_turn) for number in range(count)))
        for photo, count in zip(photos, counts, strict=True)
    )
    close_up_gflops = sum(_pass_gflops(math.prod(view.cells)) for each in views for view in each if view.cells)

    longest = np.concatenate([photo.boxes[:, 2:].max(1) / math.sqrt(math.prod(photo.size)) for photo in photos])
    crop = min(int(np.clip(4 * math.ceil(1.4 * grid * np.quantile(longest, 0.95) / 4), 12, 20)), grid)
    boxes = sum(len(photo.boxes) for photo in photos)
    steps = settings.steps or round(_STEPS * effort * np.clip(math.sqrt(boxes / 800), 0.4, 3))
    epochs = min(steps, max(_EPOCHS, steps // 1000))
    training = TrainingSettings(
        epochs=epochs,
        steps_per_epoch=math.ceil(steps / epochs),
        batch_size=min(round(_CELLS_A_STEP / crop**2), 16),
        learning_rate=settings.learning_rate,
        weight_decay=0.05,
        seed=settings.seed,
    )
    return Plan(
        grid=grid,
        views=views,
        crop=crop,
        training=training,
        feature_gflops=plain_gflops + close_up_gflops,
        training_gflops=steps * training.batch_size * crop**2 * _TRAINING_GFLOPS_A_CELL,
    )


def longest_tile(grid: int) -> int:
    """In cells. Attention's cost grows with the square of a tile's area, so only large grids are worth cutting."""
    return 56 if grid <= 40 else 36


def _grid(photos: Sequence[BoxedPhoto], effort: float, gflops_a_photo: float) -> int:
    """The coarsest grid that shows the small objects well, or else the finest that can be afforded."""
    sides = np.concatenate([np.sqrt(photo.boxes[:, 2:].prod(1) / math.prod(photo.size)) for photo in photos])
    wanted = _SMALL_OBJECT_CELLS / max(np.quantile(sides, 0.1), 1e-3)
    # Larger objects still get tighter boxes from a finer grid.
    wanted = max(wanted, min(4 / max(np.median(sides), 1e-3), 32), 24) * effort**0.15
    # Enlarging a photo more than this shows nothing new.
    wanted = min(wanted, np.median([math.sqrt(math.prod(photo.size)) for photo in photos]) / 6)
    enough = next((grid for grid in _GRIDS if grid >= wanted), _GRIDS[-1])
    return max((grid for grid in _GRIDS if grid <= enough and _photo_gflops(grid) <= gflops_a_photo), default=_GRIDS[0])


def _photo_gflops(grid: int) -> float:
    """For a photo of 4 by 3."""
    sides = np.array([grid * math.sqrt(4 / 3), grid * math.sqrt(3 / 4)])
    tiles = np.maximum(np.ceil((sides - OVERLAP) / (longest_tile(grid) - OVERLAP)), 1)
    return float(tiles.prod() * _pass_gflops(((sides - OVERLAP) / tiles + OVERLAP).prod()))


def _pass_gflops(cells: float) -> float:
    blocks, width = 12, 384
    return blocks * cells * (24 * width**2 + 4 * width * cells) / 1e9


def _share_out(photos: Sequence[BoxedPhoto], views: int) -> list[int]:
    """Photos of rare classes get more views, as in repeat factor sampling (Gupta et al. 2019)."""
    counts = np.bincount(np.concatenate([photo.class_ids for photo in photos]))
    weights = np.sqrt([(1 / counts[photo.class_ids]).sum() for photo in photos])
    return np.diff(np.round(np.cumsum(weights) / weights.sum() * views), prepend=0).astype(int).tolist()


def _are_upright(photos: Sequence[BoxedPhoto]) -> bool:
    """Whether nearly all boxes are tall, as those of people and bottles are. Such things are never seen turned."""
    return bool(np.concatenate([photo.boxes[:, 3] > photo.boxes[:, 2] for photo in photos]).mean() > 0.9)
