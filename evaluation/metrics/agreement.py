"""Whether an export gives the trained model's answers, compared one answer at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from more_itertools import interleave_longest, map_reduce, take, unique_everseen

from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Box, DetectedBox, Photo

PHOTOS_CHECKED = 20
SAME_BOX_IOU = 0.98
"""A box that is shifted by just over 1% of its side falls below this. Rounding seldom moves one so far."""
MOST_ROUNDING_LOSS = 0.02
"""Of the score on `val`, for an export in bfloat16."""
_BEST_BOXES = 3
"""Of a photo's detections, this many are compared however weak they are, so that a weak model is checked too."""


class Comparison(NamedTuple):
    """Whether the export and the trained model agree on one answer."""

    kind: str
    """A plural noun for the answer, such as `descriptions`. Each kind is judged by itself."""
    photo: str
    agrees: bool


def varied_photos(photos: Iterable[Photo], most: int = PHOTOS_CHECKED) -> set[str]:
    """The paths of the photos to check. The classes take turns to choose one, so that rare ones are checked too."""
    pairs = ((name, photo.path) for photo in photos for name in {each.category for each in photo.regions} or [None])
    by_class = map_reduce(pairs, lambda pair: pair[0], lambda pair: pair[1])
    rarest_first = sorted(by_class.values(), key=lambda paths: (len(paths), paths))
    return set(take(most, unique_everseen(interleave_longest(*rarest_first))))


def compare_detections(
    photo: Photo, exported: Sequence[DetectedBox], confident: float, tolerance: float
) -> Iterator[Comparison]:
    """Boxes may change places or cross a threshold, so each need only have its like among all of the other's.

    Now and then rounding tips which of an object's candidates wins, and that moves its box and its confidence. So the
    exact comparison is judged over all classes together. Each class by itself need only keep its confident objects.
    """
    for some, others in ((photo.detections, exported), (exported, photo.detections)):
        for place, one in enumerate(sorted(some, key=lambda each: -each.confidence)):
            if place >= _BEST_BOXES and one.confidence < confident:
                break
            alike = [other for other in others if other.category == one.category]
            overlaps = iou(one.box, [other.box for other in alike])[0]
            gaps = np.abs([other.confidence - one.confidence for other in alike])
            yield Comparison("detections", photo.path, bool(((overlaps >= SAME_BOX_IOU) & (gaps <= tolerance)).any()))
            if one.confidence >= confident:
                yield Comparison(f"objects called {one.category!r}", photo.path, bool((overlaps >= HIT_IOU).any()))


def compare_rankings(
    kind: str,
    photo: Photo,
    trained: tuple[list[Box], np.ndarray],
    exported: tuple[list[Box], np.ndarray],
    tolerance: float,
) -> Iterator[Comparison]:
    """Each has boxes and their scores [T, N]. A lone box's score is 1 whatever the model, so it proves nothing."""
    (boxes, scores), (other_boxes, other_scores) = trained, exported
    are_same = len(boxes) == len(other_boxes) and bool((iou(boxes, other_boxes).diagonal() >= SAME_BOX_IOU).all())
    if len(boxes) > 1 or not are_same:
        for row, other_row in zip(scores, other_scores, strict=True):
            yield Comparison(kind, photo.path, are_same and bool(np.allclose(row, other_row, atol=tolerance)))


def compare_texts(kind: str, photo: Photo, trained: Sequence[str], exported: Sequence[str]) -> Iterator[Comparison]:
    """Two models that both say nothing prove nothing."""
    for text, other in zip(trained, exported, strict=True):
        if text or other:
            yield Comparison(kind, photo.path, text == other)


def disagreements(comparisons: Sequence[Comparison], tipped_share: float) -> list[str]:
    """The reasons to refuse the export. Up to `tipped_share` of each kind of answer may differ.

    Where any may, so may those of one photo among several: a rare kind has so few answers that one tie can be most.
    """
    if not comparisons:
        return ["The export could not be checked, since the model gives no answer to compare on val or test."]
    tipped_photos = 1 if tipped_share and len({each.photo for each in comparisons}) > 1 else 0
    faults = []
    for kind, same_kind in map_reduce(comparisons, lambda each: each.kind).items():
        differing = [each.photo for each in same_kind if not each.agrees]
        if len(differing) > tipped_share * len(same_kind) and len(set(differing)) > tipped_photos:
            faults.append(f"{len(differing)} of {len(same_kind)} {kind} (as in {differing[0]})")
    shown = ", ".join(faults[:3]) + ", and more" * (len(faults) > 3)
    return [f"The export answers unlike the trained model in {shown}."] if faults else []


def rounding_faults(score: float, rounded_score: float) -> list[str]:
    """The reasons to refuse an export in bfloat16, which scores `rounded_score` where the trained model has `score`."""
    if score <= MOST_ROUNDING_LOSS:
        return [f"Its score on val, {score:.3f}, is too low to show that bfloat16 does no harm. Set precision=float32."]
    if rounded_score < score - MOST_ROUNDING_LOSS:
        return [f"In bfloat16 its score on val falls from {score:.3f} to {rounded_score:.3f}. Set precision=float32."]
    return []
