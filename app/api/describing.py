"""Describing objects so that nobody could mistake them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from deixis.api.asking import Boxes, Reference, Subject, ask
from deixis.api.images import ImageLike
from deixis.api.results import Answers, Result
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Box
from deixis.data.masks import Rle
from deixis.evaluation.reports.panels import Mark, Panel
from deixis.serving.runtime.queries import PhotoQueries, detected_boxes, output, result_of


@dataclass(frozen=True)
class Description(Result):
    """One box (xywh in pixels), its phrase, and the phrase's natural log-probability."""

    box: Box
    text: str = output("texts")
    log_prob: float = output("log_probs")
    clarity: float = output("clarity")
    """The chance that the model, as a listener, picks this box among the others."""
    segmentation: Rle | None = None

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """[height, width], if masks were asked for."""
        return self.segmentation.decode() if self.segmentation else None

    def _marks(self) -> list[Mark]:
        return [Mark("described", self.box, self.text, self.clarity, self.segmentation)]

    def _panels(self) -> Iterator[Panel]:
        yield Panel(self._photo, marks=self._marks())


@overload
def describe(  # type: ignore[overload-overlap]
    image: ImageLike,
    boxes: Boxes | None = None,
    *,
    model: Reference = None,
    masks: bool = False,
    mask_model: Reference = None,
) -> Answers[Description]: ...
@overload
def describe(
    image: Iterable[ImageLike],
    boxes: Sequence[Boxes | None] | None = None,
    *,
    model: Reference = None,
    masks: bool = False,
    mask_model: Reference = None,
) -> Answers[Answers[Description]]: ...
def describe(
    image: Any, boxes: Any = None, *, model: Reference = None, masks: bool = False, mask_model: Reference = None
) -> Any:
    """Describes each of `boxes` (x, y, width, height in pixels), or else each detected object.

    The boxes are each other's rivals. A lone box has the detected objects as its rivals.
    A list of photos takes a list with each one's boxes, and gets a list of answers.
    """
    return ask(descriptions_in, image, boxes, model, masks, mask_model)


def descriptions_in(subject: Subject) -> list[Description]:
    queries, targets = subject.queries, subject.boxes
    rivals: list[Box] = []
    if targets is None:
        targets = detected_boxes(queries.detect())
    elif len(targets) == 1 and queries.can_detect:
        detected = detected_boxes(queries.detect())
        overlaps = iou(np.array(targets), np.reshape(detected, (-1, 4)))[0]
        rivals = [box for box, overlap in zip(detected, overlaps, strict=True) if overlap < HIT_IOU]
    described, masks = descriptions_of(queries, targets, rivals) if targets else [], subject.masks(targets)
    return [replace(each, segmentation=masks.get(each.box)) for each in described]


def descriptions_of(queries: PhotoQueries, targets: Sequence[Box], rivals: Sequence[Box]) -> list[Description]:
    outputs = queries.describe([*targets, *rivals], len(targets))
    return [result_of(Description, outputs, index, box=box) for index, box in enumerate(targets)]
