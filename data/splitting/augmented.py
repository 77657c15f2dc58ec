"""Telling whether one photo is an augmented copy of another: flipped, turned, sheared, cropped or recoloured.

The middle of one is sampled at every turn, flip and zoom, and is looked for all over the other by normalised
cross-correlation. The best match is refined to an affine map (Lucas and Kanade 1981), and the two are then compared
wherever they overlap, so that sharing an object or two is not enough.
"""

import functools
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from deixis.data.media.photos import thumbnail

_SIDE = 96
"""Of the thumbnail. All lengths here are in its pixels."""
_STRIDE = 3
"""Between the points that are compared."""
_PATCH = 18
"""Points along a side of the part that is looked for."""
_TURNS = np.radians(np.arange(0, 360, 10))
_ZOOMS = (0.62, 0.73, 0.86, 1, 1.16)
"""Steps are small enough that a part's edge is off by less than a stride."""
_BLURS = (2, 6)
"""What lies between these two Gaussians is compared, since the broad shading of unrelated photos is often alike."""
_NOISE = 0.5
"""Grey levels. Contrast below this is not amplified."""
_REFINEMENTS = 8
_COPY = 0.6
"""The correlation from which two photos are copies. Copies mostly reach 0.8, and unrelated photos stay under 0.5."""

_Map = NDArray[np.float64]
"""[2, 3]: from (x, y, 1) about one thumbnail's centre to x and y in another."""


class Appearance:
    """A photo's detail in grey, with even contrast all over."""

    def __init__(self, path: Path) -> None:
        from scipy.ndimage import gaussian_filter  # Every command would wait for it.

        self._grey = grey = thumbnail(path, _SIDE).astype(np.float32)
        detail = gaussian_filter(grey, _BLURS[0]) - gaussian_filter(grey, _BLURS[1])
        self._detail = detail / np.sqrt(gaussian_filter(detail**2, _BLURS[1]) + _NOISE**2)
        self._parts = _unit_rows(self._detail.ravel()[_samples()])
        windows = sliding_window_view(self._detail[::_STRIDE, ::_STRIDE], (_PATCH, _PATCH))
        self._windows = _unit_rows(windows.reshape(-1, _PATCH**2))

    def is_copy_of(self, other: "Appearance") -> bool:
        """Either may be a crop of the other. Blank photos have no detail to match, and so must be equal."""
        if np.abs(self._grey - other._grey).max() <= 1:
            return True
        return self._likeness(other) >= _COPY or other._likeness(self) >= _COPY

    def _likeness(self, other: "Appearance") -> float:
        from scipy.ndimage import map_coordinates

        onto = self._rough_map(other)
        rows, columns = np.mgrid[1:_SIDE:_STRIDE, 1:_SIDE:_STRIDE].reshape(2, -1)
        own, points = self._detail[rows, columns], np.stack([columns - _SIDE / 2, rows - _SIDE / 2, np.ones(len(rows))])
        layers = [other._detail, *np.gradient(other._detail)]
        for _ in range(_REFINEMENTS):
            places = (onto @ points)[::-1]
            inside = ((places >= 0) & (places <= _SIDE - 1)).all(axis=0)
            if inside.sum() < _PATCH**2 / 2:
                return 0.0
            theirs, down, across = (map_coordinates(layer, places[:, inside], order=1) for layer in layers)
            slopes = np.concatenate([across * points[:, inside], down * points[:, inside]]).T
            onto = onto + np.linalg.lstsq(slopes, own[inside] - theirs, rcond=None)[0].reshape(2, 3)
        return float(_unit_rows(own[None, inside])[0] @ _unit_rows(theirs[None])[0])

    def _rough_map(self, other: "Appearance") -> _Map:
        scores = self._parts @ other._windows.T
        part, window = np.unravel_index(scores.argmax(), scores.shape)
        corner = np.array(divmod(window, _SIDE // _STRIDE - _PATCH + 1))[::-1]
        return np.column_stack([np.linalg.inv(_poses()[part]), (corner + (_PATCH - 1) / 2) * _STRIDE])


@functools.cache
def _poses() -> NDArray[np.float64]:
    """[poses, 2, 2]: each turn, zoom and flip as a matrix."""
    turns = [np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) for turn in _TURNS]
    return np.array([zoom * turn * (flip, 1) for turn in turns for zoom in _ZOOMS for flip in (1, -1)])


@functools.cache
def _samples() -> NDArray[np.int_]:
    """[poses, points of a part]: where each lies in a flattened thumbnail."""
    steps = (np.arange(_PATCH) - (_PATCH - 1) / 2) * _STRIDE
    points = np.rint(_poses() @ np.reshape(np.meshgrid(steps, steps), (2, -1)) + _SIDE / 2).astype(int)
    return points[:, 1] * _SIDE + points[:, 0]


def _unit_rows(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Centred, and of length 1 unless they are all but flat."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1)
