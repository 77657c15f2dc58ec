"""A grounder that is told each box's class, so that only the reading of a phrase, or its colours, can be at fault."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.data.language.class_names import ClassName
from deixis.models.graph_functions import unoptimised
from deixis.models.refexp.grounding.describer import Phrases
from deixis.models.refexp.grounding.grounder import Grounder
from deixis.models.refexp.grounding.model import GroundingModel
from deixis.models.refexp.grounding.parts import Part
from deixis.models.refexp.grounding.settings import GroundingSettings
from deixis.models.refexp.grounding.view import Candidates, Pixels


class Detected(Pixels):
    """The `View` of a model with no network but its detector."""

    def __init__(self, pixels: Any, detected: Candidates) -> None:
        super().__init__(pixels)
        self.detected = detected

    def detections(self) -> Candidates:
        return self.detected


class KnownClasses:
    """`photo` is uint8 [H, W, 3], or the width and height of a black one."""

    def __init__(self, names: Sequence[ClassName], parts: Sequence[Part] = ()) -> None:
        self.grounder = Grounder(GroundingModel(names, len(names), parts=parts), GroundingSettings())

    def candidates(self, boxes: Any, class_probs: Any, confidences: Any = None) -> Candidates:
        class_probs = np.float32(class_probs).reshape(-1, self.grounder.model.detector_classes)
        confidences = np.ones(len(class_probs)) if confidences is None else confidences
        return Candidates(np.float32(boxes).reshape(-1, 4), np.float32(confidences), class_probs)

    def locate(
        self, photo: Any, given: Candidates, texts: Sequence[str], detected: Candidates | None = None
    ) -> dict[str, np.ndarray]:
        with unoptimised():
            outputs, _ = self.grounder.locate(self._view(photo, detected), given, tf.constant(texts, tf.string), False)
        return {name: part.numpy() for name, part in outputs.items()}

    def describe(self, photo: Any, given: Candidates, detected: Candidates | None = None) -> Phrases:
        count = len(given.boxes)
        with unoptimised():
            return self.grounder.describe(self._view(photo, detected), given, tf.fill([count], ""), count, True)

    def _view(self, photo: Any, detected: Candidates | None) -> Any:
        pixels = photo if np.ndim(photo) == 3 else np.zeros((int(photo[1]), int(photo[0]), 3), np.uint8)
        return Detected(tf.constant(pixels), detected or self.candidates([], []))
