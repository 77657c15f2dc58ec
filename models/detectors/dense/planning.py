"""How a detector's training follows from the data and from the effort that is allowed. It needs no TensorFlow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deixis.core.errors import DeixisError
from deixis.models.detectors.dense.settings import DINOV2_BASE, OVERLAP, DenseSettings, longest_tile
from deixis.models.detectors.dense.views import CLOSE_UP, PLAIN, BoxedPhoto, View, close_up
from deixis.models.settings import TrainingSettings

_GRIDS = (16, 24, 32, 40, 48, 56, 64, 80, 96)  # Few, so that a changed data set mostly finds its features cached.
_USUAL_GRID = 40
_SMALL_OBJECT_CELLS = 1.5
_USUAL_PHOTOS = 200
_FEATURE_GFLOPS = 38_000
"""For up to `_USUAL_PHOTOS`, at an effort of 1."""
_CLOSE_UP_GFLOPS = 12_000
"""The most of that for augmented views. More of them gain less than a finer grid does."""
_UNLABELLED_GFLOPS = 20_000
_COST_OF_BASE = 3.3
"""Of DINOv2-base against DINOv2-small, in whose operations all else here is counted."""
_MOST_VIEWS = 16
_STEPS = 2800
_CELLS_A_STEP = 1600
_EPOCHS = 4


@dataclass(frozen=True)
class Photos:
    """What there is to learn from and to score."""

    train: Sequence[BoxedPhoto]
    held_out: Sequence[BoxedPhoto] = ()
    """Those of `val` and `test` that the detector learns from once it has been scored."""
    only_scored: int = 0
    unlabelled: int = 0


@dataclass(frozen=True)
class Plan:
    """The scale, views and rounds of one detector's training."""

    grid: int
    photos: Sequence[BoxedPhoto]
    """Those of `train`, and then those that are `held_out`."""
    views: tuple[tuple[View, ...], ...]
    """For each of `photos`. The first is the plain view."""
    unlabelled: int
    """How many of those photos can be afforded."""
    crop: int
    """Cells along the side of the squares of features that the head is trained on."""
    training: TrainingSettings
    self_training: TrainingSettings | None
    last_round: TrainingSettings | None
    feature_gflops: float
    """For every view of every photo, with nothing cached."""

    @property
    def rounds(self) -> list[TrainingSettings]:
        return [each for each in (self.training, self.self_training, self.last_round) if each]

    @property
    def steps(self) -> int:
        return sum(each.epochs * (each.steps_per_epoch or 0) for each in self.rounds)


def plan(given: Photos, settings: DenseSettings, effort: float = 1.0) -> Plan:
    """The work grows with `effort`."""
    if not any(len(photo.boxes) for photo in given.train):
        raise DeixisError("No training photo has a box, so there is nothing for a detector to learn. Add boxes.")
    photos = [*given.train, *given.held_out]
    everything = len(photos) + given.only_scored
    budget = effort * _FEATURE_GFLOPS * max(1, everything / _USUAL_PHOTOS)
    grid = settings.grid or grid_for(given.train, everything, budget, effort)
    unlabelled = min(given.unlabelled, math.ceil(effort * _UNLABELLED_GFLOPS / _photo_gflops(grid)))

    spare = min(budget - everything * _photo_gflops(grid), effort * _CLOSE_UP_GFLOPS) / _pass_gflops(CLOSE_UP**2)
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
    # Past the usual effort, further steps mostly teach the head a small set's photos by heart.
    practice = effort if len(photos) > _USUAL_PHOTOS else min(effort, math.sqrt(effort))
    steps = settings.steps or round(_STEPS * practice * np.clip(math.sqrt(boxes / 800), 0.4, 3))

    def round_of(share: float, rate: float) -> TrainingSettings:
        epochs = max(round(share * max(min(_EPOCHS, steps), steps // 1000)), 1)
        return TrainingSettings(
            epochs=epochs,
            steps_per_epoch=math.ceil(share * steps / epochs),
            batch_size=min(round(_CELLS_A_STEP / crop**2), 16),
            learning_rate=rate * settings.learning_rate,
            weight_decay=0.05,
            seed=settings.seed,
        )

    cost = settings.depth * (_COST_OF_BASE if settings.weights == DINOV2_BASE else 1)
    return Plan(
        grid=grid,
        photos=photos,
        views=views,
        unlabelled=unlabelled,
        crop=crop,
        training=round_of(1, rate=1),
        self_training=round_of(0.5, rate=1) if unlabelled else None,
        last_round=round_of(0.3, rate=0.5) if given.held_out else None,
        feature_gflops=cost * ((everything + unlabelled) * _photo_gflops(grid) + close_up_gflops),
    )


def grid_for(photos: Sequence[BoxedPhoto], encoded: int, gflops: float, effort: float = 1.0) -> int:
    """The coarsest grid that shows small objects well, or else the finest for which `encoded` photos fit `gflops`."""
    gflops_a_photo = 0.85 * gflops / encoded
    sides = np.concatenate([np.sqrt(photo.boxes[:, 2:].prod(1) / math.prod(photo.size)) for photo in photos])
    wanted = _SMALL_OBJECT_CELLS / max(np.quantile(sides, 0.1), 1e-3)
    # Larger objects still get tighter boxes from a finer grid.
    wanted = max(wanted, min(4 / max(np.median(sides), 1e-3), 32), 24) * effort**0.15
    wanted = min(wanted, _finest_grid([photo.size for photo in photos]))
    enough = next((grid for grid in _GRIDS if grid >= wanted), _GRIDS[-1])
    return max((grid for grid in _GRIDS if grid <= enough and _photo_gflops(grid) <= gflops_a_photo), default=_GRIDS[0])


def grid_without_boxes(sizes: Sequence[tuple[int, int]]) -> int:
    """For photos of these sizes, before anyone has said how large their objects are."""
    return max((grid for grid in _GRIDS if grid <= min(_finest_grid(sizes), _USUAL_GRID)), default=_GRIDS[0])


def _finest_grid(sizes: Sequence[tuple[int, int]]) -> float:
    """Enlarging a photo more than this shows nothing new."""
    return float(np.median(np.sqrt(np.prod(sizes, axis=1)))) / 6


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
