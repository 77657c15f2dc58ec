"""Asks a compositional model about one photo, from its record and the caches."""

import copy
import math
import random
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.data.dataset import Box, Photo
from deixis.data.pixels import read_pixels
from deixis.data.records import Record
from deixis.models.detectors.cached import CachedDetector, CachedOpenDetector
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import ALL_OF_IT
from deixis.models.graph_optimiser import unoptimised
from deixis.models.refexp.compositional.describer import Observer
from deixis.models.refexp.compositional.grounder import Grounder
from deixis.models.refexp.compositional.settings import CompositionSettings
from deixis.models.refexp.compositional.weights import Composition
from deixis.models.refexp.pragmatic.colours import colour_shares
from deixis.models.refexp.pragmatic.readers import PragmaticReaders
from deixis.models.refexp.pragmatic.settings import VIEWS, ChoiceSettings
from deixis.models.refexp.symbolic.describer import Describer
from deixis.preprocessing.tokens import tokenize_all


class CompositionalReaders:
    """Call it with a record."""

    def __init__(
        self,
        weights: Composition,
        learnt: PragmaticReaders,
        settings: CompositionSettings,
        detector: DetectorSettings | None,
        choice: ChoiceSettings,
        margin: float,
    ) -> None:
        self.learnt, self.describer = learnt, Describer()
        self.detector = CachedDetector(detector) if detector else None
        self.open_detector = CachedOpenDetector(settings.open_detector) if settings.open_detector else None
        seek = _from_tensors(self.open_detector.embed) if self.open_detector else None
        embed = _from_tensors(learnt.encoder.embed_texts)
        self.grounder = Grounder(weights, learnt.locator, embed, seek, settings.boxes_per_noun, margin)
        self.observer = Observer(self.grounder, choice)

    def __call__(self, record: Record) -> "CompositionalReader":
        return CompositionalReader(self, record)

    def of_photo(self, photo: Photo) -> "CompositionalReader":
        """For a photo that has no record of this encoder's features."""
        return self(self.learnt.record_of(photo))


def _from_tensors(embed: Any) -> Any:
    return lambda texts: embed([text.decode() for text in texts.numpy()])


class StoredView:
    """A `View` of a photo's true or detected boxes."""

    def __init__(self, readers: CompositionalReaders, record: Record, among_detected: bool) -> None:
        photo = record.photo
        self._readers, self._photo, self.are_detected = readers, photo, among_detected
        self.size = np.array([photo.width, photo.height], np.float32)
        boxes, self.confidences, self._features = record.candidates(among_detected)
        self.boxes = np.array(boxes, np.float32).reshape(-1, 4)

    @cached_property
    def class_probs(self) -> np.ndarray:
        detector = self._readers.detector
        return detector.classify(self._photo, self.boxes) if detector else self.boxes[:, :0]

    def thinned(self, chance: random.Random) -> "StoredView":
        """With a third of its detections, as if the rest were of things that the detector doesn't know."""
        if not self.are_detected:
            return self
        rows, view = chance.sample(range(len(self.boxes)), math.ceil(len(self.boxes) / 3)), copy.copy(self)
        for name in ("boxes", "confidences", "class_probs", "_features"):
            setattr(view, name, getattr(self, name)[rows])
        return view

    def features(self, boxes: Any) -> np.ndarray:
        if not len(added := np.asarray(boxes)[len(self._features) :]):
            return self._features
        encoder, parts = self._readers.learnt.encoder, added / np.tile(self.size, 2)
        [[patches]] = encoder.patches_of([self._photo])  # type: ignore[misc]
        pooled = encoder.towers.features(patches, parts, (ALL_OF_IT, *VIEWS))
        return np.vstack([self._features, np.hstack([pooled, colour_shares(read_pixels(self._photo), parts)])])

    def crops(self, boxes: Any) -> np.ndarray:
        return self._readers.learnt.encoder.crops(self._photo, boxes.numpy())

    def proposals(self) -> dict[str, Any]:
        assert self._readers.open_detector is not None
        return self._readers.open_detector.encode(self._photo)


class CompositionalReader:
    def __init__(self, readers: CompositionalReaders, record: Record) -> None:
        self._readers, self._record = readers, record
        self.views = [StoredView(readers, record, among_detected) for among_detected in (False, True)]

    def describe(self, regions: Sequence[int]) -> list[str]:
        readers, view = self._readers, self.views[False]
        if not (regions and readers.grounder.weights.names_boxes):
            return readers.learnt(self._record).describe(regions)
        order = [*regions, *(index for index in range(len(view.boxes)) if index not in regions)]
        scene = readers.learnt.locator.encode(view.features(view.boxes)[order], view.boxes[order], view.size)
        unnamed = tf.fill([len(order)], "")
        with unoptimised():
            known = readers.observer.knowledge(scene, view.confidences, view.class_probs[order], unnamed, len(regions))
            texts = readers.describer.describe(view.boxes[order], view.size, known, len(regions)).texts
        return [text.decode() for text in texts.numpy()]

    def rank(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], np.ndarray]:
        boxes, outputs = self.ask(texts, among_detected)
        return boxes, outputs["scores"]

    def match(self, texts: Sequence[str], among_detected: bool) -> np.ndarray:
        """[T], or empty if the model has no `match`."""
        return self.ask(texts, among_detected, with_crops=False)[1].get("match", np.zeros(0))

    def ask(
        self, texts: Sequence[str], among_detected: bool, with_crops: bool = True
    ) -> tuple[list[Box], dict[str, np.ndarray]]:
        """The boxes, and the outputs as `find` or `locate` gives them."""
        view, grounder = self.views[among_detected], self._readers.grounder
        rows = [row for row, words in enumerate(tokenize_all(texts)) if words]
        boxes = np.asarray(view.boxes)
        said: dict[str, Any] = {}
        worded = tf.constant([texts[row] for row in rows], tf.string)
        if rows and (len(boxes) or (among_detected and grounder.finder.per_noun)):
            said, added = grounder.rank(view, worded, among_detected, with_crops)
            boxes = np.vstack([boxes, added.boxes])
        elif rows:
            said = grounder.without_boxes(worded)
        outputs = {name: part.numpy() for name, part in grounder.silence(len(texts), len(boxes)).items()}
        for name, part in said.items():
            outputs[name][rows] = part
        return list(map(Box._make, boxes.tolist())), outputs
