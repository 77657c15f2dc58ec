"""Describing objects so that nobody could mistake them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.api.asking import checked_boxes, model_for, require_detector
from deixis.formats.boxes import iou
from deixis.formats.dataset import HIT_IOU, Box
from deixis.serving.queries import PhotoQueries, detected_boxes, naming


@dataclass(frozen=True)
class Description:
    box: Box
    text: str
    log_prob: float
    clarity: float
    """The chance that the model, as a listener, picks this box among the others."""


def describe(
    image: str | Path, boxes: Sequence[Sequence[float]] | None = None, *, model: str | Path | None = None
) -> list[Description]:
    """Describes each of `boxes` (x, y, width, height in pixels), or else each detected object.

    The boxes are each other's rivals. A lone box has the detected objects as its rivals.
    """
    path = Path(image).expanduser()
    targets = checked_boxes(path, boxes)
    predictor = model_for(model, "refexp", "locate")
    queries = PhotoQueries(predictor, path.read_bytes())
    if targets is None:
        require_detector(predictor)
    rivals: list[Box] = []
    with naming(path):
        if targets is None:
            targets = detected_boxes(queries.detect())
        elif len(targets) == 1 and "detect" in predictor.signatures():
            detected = detected_boxes(queries.detect())
            overlaps = iou(np.array(targets), np.reshape(detected, (-1, 4)))[0]
            rivals = [box for box, overlap in zip(detected, overlaps, strict=True) if overlap < HIT_IOU]
        return descriptions_of(queries, targets, rivals) if targets else []


def descriptions_of(queries: PhotoQueries, targets: Sequence[Box], rivals: Sequence[Box]) -> list[Description]:
    outputs = queries.describe([*targets, *rivals], len(targets))
    return [
        Description(box, outputs["texts"][i].decode(), float(outputs["log_probs"][i]), float(outputs["clarity"][i]))
        for i, box in enumerate(targets)
    ]
