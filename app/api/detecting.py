"""Finding every object in a photo."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from deixis.api.asking import Question, Reference, Subject, ask_about, folder_of
from deixis.api.images import ImageLike
from deixis.api.results import Answers, Result
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.data.dataset import Box
from deixis.data.masks import Rle
from deixis.evaluation.metrics.thresholds import held_out_curves, thresholds_table
from deixis.evaluation.reports.panels import Mark, Panel
from deixis.serving.export.card import read_card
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

    def _subject(self) -> str:
        return self.label

    def _panels(self) -> Iterator[Panel]:
        yield Panel(self._photo, marks=self._marks())


@overload
def detect(  # type: ignore[overload-overlap]
    image: ImageLike,
    *,
    model: Reference = None,
    min_confidence: float | None = None,
    recall: float | None = None,
    precision: float | None = None,
    masks: bool = False,
    mask_model: Reference = None,
    fps: float | None = None,
    beam_options: Sequence[str] = (),
) -> Answers[Detection]: ...
@overload
def detect(
    image: Iterable[ImageLike],
    *,
    model: Reference = None,
    min_confidence: float | None = None,
    recall: float | None = None,
    precision: float | None = None,
    masks: bool = False,
    mask_model: Reference = None,
    fps: float | None = None,
    beam_options: Sequence[str] = (),
) -> Answers[Answers[Detection]]: ...
def detect(
    image: Any,
    *,
    model: Reference = None,
    min_confidence: float | None = None,
    recall: float | None = None,
    precision: float | None = None,
    masks: bool = False,
    mask_model: Reference = None,
    fps: float | None = None,
    beam_options: Sequence[str] = (),
) -> Any:
    """A photo's objects, best first. A list of photos gets a list of answers.

    By default, those that the model is confident of. `min_confidence` also reaches the weaker ones that it ranks.
    A `recall` or a `precision` chooses each class's threshold from the photos that were held out in training.
    A folder or a clip gets a `Survey`, with `fps` frames for each second.
    """
    question = detecting(min_confidence, recall, precision, model)
    return ask_about(question, image, None, model, masks, mask_model, fps, beam_options)


@dataclass(frozen=True)
class _Detecting:
    least: float | None
    """None for the boxes that the model is confident of."""
    by_class: Mapping[str, float]
    result = Detection

    def __call__(self, subject: Subject) -> list[Detection]:
        outputs = subject.queries.detect()
        sure, kept = len(detected_boxes(outputs)), []
        for place, each in enumerate(detections_in(outputs)):
            least = self.by_class.get(each.category, self.least)
            kept += [each] * (place < sure if least is None else each.confidence >= least)
        masks = subject.masks(each.box for each in kept)
        return [Detection(subject.photo.path, d.box, d.category, d.confidence, masks.get(d.box)) for d in kept]


def detecting(
    min_confidence: float | None, recall: float | None = None, precision: float | None = None, model: Reference = None
) -> Question:
    options = {"min-confidence": min_confidence, "recall": recall, "precision": precision}
    given = {name: share for name, share in options.items() if share is not None}
    if len(given) > 1:
        raise DeixisError(f"--{' and --'.join(given)} each choose the boxes. Give one of them.")
    for name, share in given.items():
        if not 0 <= share <= 1:
            raise DeixisError(f"--{name} can't be {share:g}. Give a number from 0 to 1.")
        if name != "min-confidence":
            return _Detecting(None, _thresholds(name, share, model))
    return _Detecting(min_confidence, {})


def _thresholds(measure: str, wanted: float, model: Reference) -> dict[str, float]:
    """Says what it chose."""
    card = read_card(folder) if (folder := folder_of(model, "refexp")) else {}
    if not (curves := held_out_curves(card)):
        raise DeixisError(
            f"--{measure} goes by the scores of a model from `deixis train`, and this one has none for each threshold. "
            "Name such a model's folder, or run its command again if it is an older one. Or give --min-confidence."
        )
    chosen = {name: curve.point_for(measure, wanted) for name, curve in curves.items()}
    say(str(thresholds_table(measure, wanted, chosen, list(card["classes"]))))
    return {name: point.threshold for name, point in chosen.items()}
