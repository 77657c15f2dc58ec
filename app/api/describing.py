"""Describing objects so that nobody could mistake them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import numpy as np
from more_itertools import flatten
from numpy.typing import NDArray

from deixis.api.asking import Boxes, Reference, Subject, ask, ask_about, model_with
from deixis.api.images import ImageLike, is_batch
from deixis.api.nouns import TAKES_NO_CLASSES, spoken_names
from deixis.api.results import Answers, Result
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.data.dataset import Box
from deixis.data.language.class_names import UNNAMED, namesakes, supplied_names
from deixis.data.masks import Rle
from deixis.evaluation.reports.panels import Mark, Panel
from deixis.serving.runtime.queries import PhotoQueries, detected_boxes, other_objects, output, result_of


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

    def _remark(self) -> str:
        return self.text

    def _panels(self) -> Iterator[Panel]:
        yield Panel(self._photo, marks=self._marks())


@overload
def describe(  # type: ignore[overload-overlap]
    image: ImageLike,
    boxes: Boxes | None = None,
    *,
    classes: Sequence[str] | None = None,
    names: str | Path | None = None,
    model: Reference = None,
    masks: bool = False,
    mask_model: Reference = None,
    fps: float | None = None,
    beam_options: Sequence[str] = (),
) -> Answers[Description]: ...
@overload
def describe(
    image: Iterable[ImageLike],
    boxes: Sequence[Boxes | None] | None = None,
    *,
    classes: Sequence[Sequence[str]] | None = None,
    names: str | Path | None = None,
    model: Reference = None,
    masks: bool = False,
    mask_model: Reference = None,
    fps: float | None = None,
    beam_options: Sequence[str] = (),
) -> Answers[Answers[Description]]: ...
def describe(
    image: Any,
    boxes: Any = None,
    *,
    classes: Any = None,
    names: str | Path | None = None,
    model: Reference = None,
    masks: bool = False,
    mask_model: Reference = None,
    fps: float | None = None,
    beam_options: Sequence[str] = (),
) -> Any:
    """Describes each of `boxes` (x, y, width, height in pixels), or else each detected object.

    The boxes are each other's rivals. A lone box has the detected objects as its rivals.
    `classes` has each box's class, which is then its noun, or an empty string. `names` is as for `train`.
    A list of photos takes a list with each one's boxes, and one with each one's classes, and gets a list of answers.
    A folder or a clip gets a `Survey`, with `fps` frames for each second.
    """
    if classes is None:
        if names:
            raise DeixisError("--names says what to call classes. Give the boxes' classes too.")
        return ask_about(Describing(), image, boxes, model, masks, mask_model, fps, beam_options)
    image = list(image) if is_batch(image) else image
    given = _checked_classes(classes if is_batch(image) else [classes], len(image) if is_batch(image) else 1, boxes)
    labels, speaker = set(flatten(given)), model_with("describe", model)
    if "phrases" not in speaker.signatures:
        say(f"Warning: {TAKES_NO_CLASSES.format(speaker.reference)}")
        return ask(descriptions_in, image, boxes, model, masks, mask_model)
    nouns = {each.label: each.singular for each in supplied_names(labels, (), spoken_names(names, labels, speaker))}
    in_turn = iter(given)
    return ask(lambda subject: _named_in(subject, next(in_turn), nouns), image, boxes, model, masks, mask_model)


@dataclass(frozen=True)
class Describing:
    """The question that `describe` puts to each photo."""

    result = Description

    def __call__(self, subject: Subject) -> list[Description]:
        return descriptions_in(subject)


def _checked_classes(classes: Any, photos: int, boxes: Any) -> list[list[str]]:
    given = [list(some) if isinstance(some, Iterable) and not isinstance(some, str) else [None] for some in classes]
    if boxes is None or len(given) != photos or not all(isinstance(each, str) for each in flatten(given)):
        raise DeixisError(
            "Give the boxes, and as `classes` a list with a name for each, or such a list for each photo."
        )
    return [list(map(str, some)) for some in given]


def _named_in(subject: Subject, classes: Sequence[str], said: Mapping[str, str]) -> list[Description]:
    boxes, queries, nouns = subject.boxes or [], subject.queries, [said.get(each, "") for each in classes]
    if len(boxes) != len(classes):
        raise DeixisError(f"There are {len(boxes)} boxes and {len(classes)} classes. Give each box one, if only ''.")
    if not any(nouns):
        return descriptions_in(subject)
    rivals = []
    if len(boxes) == 1 and queries.can_detect:
        rivals = [each.box for each in namesakes(other_objects(queries.detect(), boxes[0]), classes[0], nouns[0])]
    masks = subject.masks(boxes)
    described = descriptions_of(queries, boxes, rivals, nouns + nouns[:1] * len(rivals))
    return [replace(each, segmentation=masks.get(each.box)) for each in described]


def descriptions_in(subject: Subject) -> list[Description]:
    queries, targets = subject.queries, subject.boxes
    rivals: list[Box] = []
    if targets is None:
        targets = detected_boxes(queries.detect())
    elif len(targets) == 1 and queries.can_detect:
        rivals = [each.box for each in other_objects(queries.detect(), targets[0])]
    described, masks = descriptions_of(queries, targets, rivals) if targets else [], subject.masks(targets)
    return [replace(each, segmentation=masks.get(each.box)) for each in described]


def descriptions_of(
    queries: PhotoQueries, targets: Sequence[Box], rivals: Sequence[Box], nouns: Sequence[str] = ()
) -> list[Description]:
    """`nouns` are those of the targets and then the rivals. A box with an empty one gets the model's own."""
    if not any(nouns):
        outputs = queries.describe([*targets, *rivals], len(targets))
        return [result_of(Description, outputs, index, box=box) for index, box in enumerate(targets)]
    outputs, described = queries.phrases([*targets, *rivals], nouns, len(targets)), []
    for index, (box, noun) in enumerate(zip(targets, nouns, strict=False)):
        best = result_of(Description, outputs, (index, 0), box=box)
        # Where nothing true singles a box out, its bare name is true at least.
        alike = nouns.count(noun) if noun else len(nouns)
        described.append(best if best.text else replace(best, text=f"the {noun or UNNAMED}", clarity=1 / alike))
    return described
