"""Views with their boxes, and the small crops of their features that the head is trained on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS, BoxedPhoto, View, cell_counts

_LEAST_VISIBLE = 0.4
"""With less of it in sight, an object is neither asked for nor called background."""
_ANYWHERE = 0.25
"""The share of crops that are not placed on an object."""
_AUGMENTED = 0.6
_OCTAVES = 1.0


@dataclass(frozen=True)
class Example:
    """One view of a photo with its boxes."""

    load: Callable[[], np.ndarray]
    """Gives the features, int8 [rows, columns, channels]. They are not kept, so it is called a few times."""
    boxes: np.ndarray
    """float32 [N, 4]: xywh in shares of the view, which they may overhang or miss."""
    class_ids: np.ndarray
    """int32 [N]."""

    @classmethod
    def of(cls, photo: BoxedPhoto, view: View, load: Callable[[], np.ndarray]) -> "Example":
        return cls(load, view.place(photo.boxes, photo.size), np.asarray(photo.class_ids, np.int32))

    def in_cells(self, features: np.ndarray) -> np.ndarray:
        """The boxes [N, 4] in cells of this example's `features`."""
        return self.boxes * cell_counts(features)

    def objects(self) -> np.ndarray:
        """The indices of the boxes that are enough in sight."""
        return np.flatnonzero(visible(self.boxes, self.class_ids, (1, 1))[1] >= 0)


def visible(boxes: np.ndarray, class_ids: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """xywh `boxes` [N, 4] clipped to `shape` (rows, columns), and their ids, with -1 for those mostly out of sight."""
    starts, stops = (np.clip(corner, 0, shape[1::-1]) for corner in (boxes[:, :2], boxes[:, :2] + boxes[:, 2:]))
    areas = (stops - starts).prod(1)
    # An object that is larger than the crop would otherwise never be learnt.
    is_seen = areas > _LEAST_VISIBLE * np.minimum(boxes[:, 2:], shape[1::-1]).prod(1)
    return np.concatenate([starts, stops - starts], 1, dtype=np.float32), np.where(is_seen, class_ids, -1)


def crop_cells(
    example: Example, side: int, focus: int | None, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At most `side` by `side` cells around box number `focus`, or anywhere, and all the boxes in its cells."""
    features = example.load()
    boxes = example.in_cells(features)
    room = np.maximum(np.array(features.shape[1::-1]) - side, 0)
    if focus is None:
        # Drawn from beyond the edges, or the cells there would hardly be seen.
        start = random.uniform(-side / 4, room + side / 4)
    else:
        start = boxes[focus, :2] - (side - boxes[focus, 2:]) * random.random(2)
    left, top = np.clip(np.round(start), 0, room).astype(int)
    return features[top : top + side, left : left + side], boxes - np.array([left, top, 0, 0], np.float32)


def augmented_crop(
    example: Example, side: int, focus: int | None, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `crop_cells`, but rescaled and maybe mirrored.

    The features only resemble those of a photo so changed, but they are free, and the pixels among them are exact.
    """
    zoom = 2 ** random.uniform(-_OCTAVES, _OCTAVES)
    features, boxes = crop_cells(example, round(side / zoom), focus, random)
    rows, columns = np.clip(np.round(np.multiply(features.shape[:2], zoom)), 1, side).astype(int)
    boxes = boxes * np.array([columns / features.shape[1], rows / features.shape[0]] * 2, np.float32)
    lines = features[..., -PIXEL_CHANNELS:].reshape(*features.shape[:2], PIXELS, -1).swapaxes(1, 2)
    picture = _resized_picture(lines.reshape(len(features) * PIXELS, -1, 3), rows * PIXELS, columns * PIXELS)
    features = _resized(features[..., :-PIXEL_CHANNELS], rows, columns)
    if random.random() < 0.5:
        features, picture = features[:, ::-1], picture[:, ::-1]
        boxes[:, 0] = columns - boxes[:, 0] - boxes[:, 2]
    pixels = picture.reshape(rows, PIXELS, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)
    return np.concatenate([features, pixels], axis=2), boxes


def batches(examples: Sequence[Example], side: int, size: int, seed: int) -> Iterator[dict[str, np.ndarray]]:
    """Endless batches of `size` crops for `detection_loss`. Rare classes are shown more often than they occur."""
    random = np.random.default_rng(seed)
    objects = [(example, index) for example in examples for index in example.objects()]
    class_ids = np.array([example.class_ids[index] for example, index in objects], int)
    # A crop of a crowd shows all of it, so each of its members need seldom be the reason for one.
    crowds = np.concatenate([(ids[:, None] == ids).sum(1) for ids in (e.class_ids[e.objects()] for e in examples)])
    weights = crowds**-0.5
    chances = np.cumsum(weights / np.sqrt(np.bincount(class_ids, weights)[class_ids]))
    while True:
        crops = []
        for _ in range(size):
            if objects and random.random() > _ANYWHERE:
                example, focus = objects[np.searchsorted(chances, random.uniform(0, chances[-1]))]
            else:
                example, focus = examples[int(random.integers(len(examples)))], None
            features, boxes = (augmented_crop if random.random() < _AUGMENTED else crop_cells)(
                example, side, focus, random
            )
            boxes, ids = visible(boxes, example.class_ids, features.shape)
            is_there = boxes[:, 2:].prod(1) > 0
            crops.append((features, boxes[is_there], ids[is_there]))
        yield _padded(crops, side)


def _resized(maps: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Bilinear, from int8 [R, C, D]. No matrix products, since BLAS's threads would spin while the head trains."""
    resized = maps.astype(np.float32)
    for length in (rows, columns):
        places = np.clip((np.arange(length) + 0.5) * len(resized) / length - 0.5, 0, len(resized) - 1)
        before, after = resized[np.floor(places).astype(int)], resized[np.ceil(places).astype(int)]
        resized = (before + (places % 1).astype(np.float32)[:, None, None] * (after - before)).swapaxes(0, 1)
    return np.rint(resized).astype(np.int8)


def _resized_picture(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """Of int8 [H, W, 3]. Pillow takes unsigned bytes, and flipping the top bit adds or takes 128."""
    resized = Image.fromarray(picture.view(np.uint8) ^ 128).resize((width, height), Image.Resampling.BILINEAR)
    return (np.asarray(resized) ^ 128).view(np.int8)


def _padded(crops: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], side: int) -> dict[str, np.ndarray]:
    # Few distinct shapes, for the backends that compile a step for each.
    most = 8 * (max(len(ids) for _, _, ids in crops) // 8 + 1)
    batch: dict[str, np.ndarray] = {
        "features": np.zeros((len(crops), side, side, crops[0][0].shape[-1]), np.int8),
        "boxes": np.zeros((len(crops), most, 4), np.float32),
        "class_ids": np.full((len(crops), most), -1, np.int32),
    }
    for row, (features, boxes, ids) in enumerate(crops):
        batch["features"][row, : features.shape[0], : features.shape[1]] = features
        batch["boxes"][row, : len(ids)], batch["class_ids"][row, : len(ids)] = boxes, ids
    return batch
