"""Finding every object in a photo."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from deixis.api.asking import Reference, Subject, ask
from deixis.api.images import ImageLike
from deixis.api.results import Answers, Result
from deixis.core.errors import DeixisError
from deixis.data.dataset import Box
from deixis.data.masks import Rle
from deixis.evaluation.reports.panels import Mark, Panel
from deixis.serving.runtime.queries import detected_boxes, detections_in


@dataclass(frozen=True)
class Detection(Result):
    """One object: its box (xywh in pixels), its class, and a confidence from 0 to 1."""

    path: str
    """Empty for a photo that came from no file."""
    box: Box
    label: str
    confidence: float
    segmentation: Rle | None = None

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """[height, width], if masks were asked for."""
        return self.segmentation.decode() if self.segmentation else None

    def _marks(self) -> list[Mark]:
        return [Mark("detected", self.box, self.label, self.confidence, self.segmentation)]

    def _panels(self) -> Iterator[Panel]:
        yield Panel(self._photo, marks=self._marks())


@overload
def detect(  # type: ignore[overload-overlap]
    image: ImageLike,
    *,
    model: Reference = None,
    min_confidence: float | None = None,
    masks: bool = False,
    mask_model: Reference = None,
) -> Answers[Detection]: ...
@overload
def detect(
    image: Iterable[ImageLike],
    *,
    model: Reference = None,
    min_confidence: float | None = None,
    masks: bool = False,
    mask_model: Reference = None,
) -> Answers[Answers[Detection]]: ...
def detect(
    image: Any,
    *,
    model: Reference = None,
    min_confidence: float | None = None,
    masks: bool = False,
    mask_model: Reference = None,
) -> Any:
    """A photo's objects, best first. A list of photos gets a list of answers.

    By default, those that the model is confident of. `min_confidence` also reaches the weaker ones that it ranks.
    """
    return ask(detecting(min_confidence), image, None, model, masks, mask_model)


def detecting(min_confidence: float | None) -> Callable[[Subject], list[Detection]]:
    if not 0 <= (min_confidence or 0) <= 1:
        raise DeixisError(f"--min-confidence can't be {min_confidence:g}. Give a number from 0 to 1.")
    return partial(_detections, min_confidence)


def _detections(min_confidence: float | None, subject: Subject) -> list[Detection]:
    outputs = subject.queries.detect()
    found = detections_in(outputs)
    if min_confidence is None:
        found = found[: len(detected_boxes(outputs))]
    kept = [each for each in found if each.confidence >= (min_confidence or 0)]
    masks = subject.masks(each.box for each in kept)
    return [Detection(subject.photo.path, d.box, d.category, d.confidence, masks.get(d.box)) for d in kept]
