"""A photo's grid of frozen features, and the ways from boxes to its cells and back."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter

from deixis.data.dataset import Box, Photo
from deixis.models.detectors.dense.views import PIXEL_CHANNELS

_SPREAD = 0.25
"""Of the bell around a box's centre, in its sides."""


class Cells:
    """One photo's features, a row for each cell."""

    def __init__(self, photo: Photo, features: np.ndarray) -> None:
        """`features` are the detector's, [rows, columns, channels]. The deeper half say best what a thing is."""
        learnt = features[..., :-PIXEL_CHANNELS]
        self._grid = learnt[..., learnt.shape[2] // 2 :].astype(np.float32) / 16
        self._shape = np.array(features.shape[1::-1])
        self._cell = np.array([photo.width, photo.height]) / self._shape
        self.vectors = self._grid.reshape(-1, self._grid.shape[2])
        """[cells, D], row by row."""

    def pooled(self, boxes: Sequence[Box]) -> np.ndarray:
        """[N, D]: the mean over each box."""
        starts, sides = self._in_cells(boxes)
        across, down = (
            np.diff(np.clip(np.arange(self._shape[axis] + 1) - starts[:, axis, None], 0, sides[:, axis, None]))
            for axis in (0, 1)
        )
        return self._weighed(across, down, normalised=True).astype(np.float32) @ self.vectors

    def centredness(self, boxes: Sequence[Box]) -> np.ndarray:
        """[N, cells]: 1 at a box's centre, falling to nearly 0 at its edge."""
        starts, sides = self._in_cells(boxes)
        centres, spreads = starts + sides / 2, np.maximum(_SPREAD * sides, 0.6)
        across, down = (
            np.exp(-(((np.arange(self._shape[axis]) + 0.5 - centres[:, axis, None]) / spreads[:, axis, None]) ** 2) / 2)
            for axis in (0, 1)
        )
        return self._weighed(across, down, normalised=False)

    def outlines(self, box: Box, cells: np.ndarray) -> np.ndarray:
        """[K, 4]: from each of `cells` [K], the way to the box's centre in its sides, and their logarithms."""
        (start,), (side,) = self._in_cells([box])
        offsets = (start + side / 2 - self._centres(cells)) / np.maximum(side, 1)
        return np.concatenate([offsets, np.broadcast_to(np.log(side), offsets.shape)], axis=1)

    def box_of(self, cell: int, outline: np.ndarray) -> Box:
        """The inverse of `outlines`."""
        side = np.exp(np.minimum(outline[2:], np.log(self._shape)))
        centre = self._centres(np.array([cell]))[0] + outline[:2].clip(-0.4, 0.4) * np.maximum(side, 1)
        return Box(*((centre - side / 2) * self._cell).tolist(), *(side * self._cell).tolist())

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        """[cells] to the same."""
        return gaussian_filter(values.reshape(self._shape[::-1]), 0.6).ravel()

    def peaks(self, values: np.ndarray) -> Iterator[tuple[int, float]]:
        """The cells where `values` [cells] are higher than all around, and those values, highest first."""
        cells = np.flatnonzero(values == maximum_filter(values.reshape(self._shape[::-1]), 3).ravel())
        return ((int(cell), float(values[cell])) for cell in cells[np.argsort(-values[cells])])

    def _centres(self, cells: np.ndarray) -> np.ndarray:
        return np.stack([cells % self._shape[0], cells // self._shape[0]], axis=1) + 0.5

    def _in_cells(self, boxes: Sequence[Box]) -> tuple[np.ndarray, np.ndarray]:
        scaled = np.reshape(boxes, (-1, 2, 2)) / self._cell
        return scaled[:, 0], scaled[:, 1]

    def _weighed(self, across: np.ndarray, down: np.ndarray, normalised: bool) -> np.ndarray:
        weights = (down[:, :, None] * across[:, None]).reshape(len(across), len(self.vectors))
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9) if normalised else weights
