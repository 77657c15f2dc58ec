"""Detections matched to true boxes by pycocotools, for COCO's average precision and each class's curve."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from operator import itemgetter
from typing import Any

import numpy as np
from more_itertools import map_reduce
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from deixis.core.limits import MAX_BOXES
from deixis.data.dataset import Photo
from deixis.evaluation.metrics.comparison import Redrawn
from deixis.evaluation.metrics.estimates import redraws
from deixis.evaluation.metrics.thresholds import Curve


class Matched:
    """The `classes` are those of the true boxes, of which there must be one."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        self.classes = sorted({region.category for photo in photos for region in photo.regions})
        self._ids = {name: number for number, name in enumerate(self.classes)}
        with redirect_stdout(io.StringIO()):
            truth, found = (
                _indexed([getattr(p, kind) for p in photos], self._ids) for kind in ("regions", "detections")
            )
            scorer = COCOeval(truth, found, "bbox")
            scorer.params.maxDets, scorer.params.areaRng = [MAX_BOXES], scorer.params.areaRng[:1]
            scorer.evaluate()
            scorer.accumulate()
        self._matches = map_reduce(filter(None, scorer.evalImgs), itemgetter("category_id"))
        self._precisions = scorer.eval["precision"][:, :, :, 0, 0].mean(axis=1)
        """[10, C]: at each IoU from 0.5 to 0.95."""
        weights, success, failure = redraws(len(photos))
        # Each class gets its own draws of the prior, or those of many small classes would all pull one way.
        again = [
            _redrawn(self._matches[i], weights, np.roll(success, i), np.roll(failure, i)) for i in self._ids.values()
        ]
        self._again = np.stack(again, axis=2)

    def average_precisions(self, name: str | None = None) -> dict[str, Redrawn]:
        """`ap50` and `ap` of one class, or their means over all."""
        some = slice(None) if name is None else slice(self._ids[name], self._ids[name] + 1)
        return {
            key: Redrawn(float(self._precisions[ious, some].mean()), self._again[:, ious, some].mean((1, 2)))
            for key, ious in (("ap50", slice(1)), ("ap", slice(None)))
        }

    def curve(self, name: str) -> Curve:
        """At an IoU of 0.5."""
        matches = self._matches[self._ids[name]]
        confidences = np.concatenate([each["dtScores"] for each in matches])
        is_right = np.concatenate([each["dtMatches"][0] for each in matches]) > 0
        return Curve.of(sum(len(each["gtIds"]) for each in matches), confidences, is_right)


def _indexed(boxes: Sequence[Sequence[Any]], ids: Mapping[str, int]) -> COCO:
    """From each photo's regions or detections."""
    listed = [(image, each) for image, some in enumerate(boxes) for each in some if each.category in ids]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(boxes))],
        "categories": [{"id": number} for number in ids.values()],
        "annotations": [
            {"id": number, "image_id": image, "category_id": ids[each.category], "bbox": list(each.box)}
            | {"area": each.box.width * each.box.height, "iscrowd": 0, "score": each.confidence}
            for number, (image, each) in enumerate(listed, 1)
        ],
    }
    coco.createIndex()
    return coco


def _redrawn(
    matches: list[dict[str, Any]], weights: np.ndarray, success: np.ndarray, failure: np.ndarray
) -> np.ndarray:
    """One class's average precision [R, 10], from pycocotools' `matches` for each photo and from `redraws`."""
    order = np.argsort(-np.concatenate([each["dtScores"] for each in matches]), kind="stable")
    photos = np.repeat([each["image_id"] for each in matches], [len(each["dtIds"]) for each in matches])[order]
    objects = sum(weights[:, each["image_id"]] * len(each["gtIds"]) for each in matches) + success + failure
    # The prior's success is a right box that outranks all others, and its failure an object that is never found.
    ranked = np.column_stack([success, weights[:, photos]])
    listed, averages = ranked.cumsum(1), []
    for row in np.hstack([each["dtMatches"] for each in matches])[:, order]:
        right = np.flatnonzero(np.append(True, row > 0))
        precision = ranked[:, right].cumsum(1) / listed[:, right]
        averages.append(
            (np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1] * ranked[:, right]).sum(1) / objects
        )
    return np.stack(averages, axis=1)
