"""A class's precision and recall at each threshold of confidence, and the threshold that gives a wanted one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deixis.evaluation.tables import Table

THRESHOLDS = tuple(step / 50 for step in range(1, 50))
FEW_BOXES = 10


class Point(NamedTuple):
    """One threshold on a class's curve."""

    threshold: float
    precision: float | None
    """None where no box is so confident."""
    recall: float
    boxes: int
    """The true ones."""


class Curve(NamedTuple):
    """Counts, so that those of several splits add up."""

    boxes: int
    found: Sequence[int]
    """The detections that reach each of `THRESHOLDS`."""
    right: Sequence[int]
    """Those of them that are on a true box of their class, each box counting once."""

    @classmethod
    def of(cls, boxes: int, confidences: np.ndarray, is_right: np.ndarray) -> "Curve":
        reaches = confidences >= np.array(THRESHOLDS)[:, None]
        return cls(boxes, reaches.sum(axis=1).tolist(), (reaches & is_right).sum(axis=1).tolist())

    @property
    def points(self) -> list[Point]:
        counts = zip(THRESHOLDS, self.found, self.right, strict=True)
        return [
            Point(at, right / found if found else None, right / self.boxes, self.boxes) for at, found, right in counts
        ]

    def point_for(self, measure: str, wanted: float) -> Point:
        """The one that reaches the wanted `recall` or `precision` and is best at the other, or else the nearest."""
        other = "recall" if measure == "precision" else "precision"

        def merit(point: Point) -> tuple[float, float]:
            return min(getattr(point, measure) or 0, wanted), getattr(point, other) or 0

        best = max(map(merit, self.points))
        equals = [point for point in self.points if merit(point) == best]
        # Between two held-out boxes any threshold scores alike, and the middle is the safest for other photos.
        return equals[len(equals) // 2]


def held_out_curves(scored: Mapping[str, Any]) -> dict[str, Curve]:
    """By class, over `val` and `test` together, from a model's card or a scorer's summary. Empty if it has none."""
    by_class: dict[str, list[Curve]] = {}
    for scores in scored.get("scores", {}).values():
        for name, figures in scores.get("detection", {}).get("classes", {}).items():
            if "curve" in figures:
                by_class.setdefault(name, []).append(Curve(figures["boxes"], **figures["curve"]))
    return {
        name: Curve(*(np.sum(part, axis=0).tolist() for part in zip(*curves, strict=True)))
        for name, curves in by_class.items()
    }


def thresholds_table(measure: str, wanted: float, chosen: Mapping[str, Point], classes: Sequence[str]) -> Table:
    def row(name: str) -> list[str]:
        if (point := chosen.get(name)) is None:
            return [name, "the usual", "–", "–", "0", "no held-out box to go by"]
        is_reached = (getattr(point, measure) or 0) >= wanted
        remark = f"{wanted:.0%} can't be reached" if not is_reached else "few boxes" * (point.boxes < FEW_BOXES)
        return [name, f"{point.threshold:.2f}", *map(as_share, point[1:3]), f"{point.boxes:,}", remark]

    header = ["class", "threshold", "precision", "recall", "true boxes", ""]
    note = "They were chosen on these very photos, so expect a little less on others."
    return Table(
        f"Thresholds for a {measure} of {wanted:.0%}, on the held-out photos", header, list(map(row, classes)), note
    )


def as_share(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"
