"""Puts the heads together, with weights and calibration fitted on `val`."""

import dataclasses
from collections.abc import Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.refexp.pragmatic import FittedWhitening
from deixis.components.stage import Context, Stage
from deixis.core.progress import say
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.refexp.pragmatic.fusion import Choice, FusionWeights, fit_match, fit_weights
from deixis.models.refexp.pragmatic.settings import ChoiceSettings, CropSettings

if TYPE_CHECKING:
    from deixis.models.refexp.pragmatic.locator import FusionTerms
    from deixis.models.refexp.pragmatic.readers import Candidates, PragmaticReaders


class _Asked(NamedTuple):
    """People's phrases for one photo, among its true or its detected boxes."""

    candidates: "Candidates"
    evidence: "FusionTerms"
    is_right: np.ndarray
    absent: np.ndarray
    """The `match` terms of the phrases for things that the photo lacks."""


class ScoreFusion(Stage[TrainedModel]):
    """The whitening, listener and speaker, to one folder with the `FusionWeights` that fit `val` best."""

    kind = "mixer"
    produces = TrainedModel
    gpus = "one"
    records: Stage[Records]
    whitening: Stage[FittedWhitening]
    listener: Stage[TrainedModel]
    speaker: Stage[TrainedModel]
    backbone: ImageTextSettings
    crops: CropSettings | None
    absent_share: float
    learnt_absence: bool

    def run(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.refexp.pragmatic.readers import PragmaticReaders
        from deixis.models.refexp.pragmatic.storage import Heads, save_fusion

        output.gather(context.get(self.whitening), context.get(self.listener), context.get(self.speaker))
        save_fusion(FusionWeights(), output.path)
        readers = PragmaticReaders(Heads.load(output.path), self.backbone, self.crops, ChoiceSettings())
        fusion = self._fit_boxes(context, readers)
        if self.crops:
            fusion = dataclasses.replace(fusion, crops=self._fit_crops(context, readers, fusion))
        say("  " + "; ".join(f"{name} {weights}" for name, weights in dataclasses.asdict(fusion).items()))
        save_fusion(fusion, output.path)

    def _fit_boxes(self, context: Context, readers: "PragmaticReaders") -> FusionWeights:
        from deixis.models.refexp.pragmatic.locator import pooled

        boxes: list[Choice] = []
        choosers: list[Choice] = []
        checker: list[Choice] = []
        present: list[np.ndarray] = []
        absent: list[np.ndarray] = []
        for _, evidence, is_right, lacking in _ask(context.get(self.records), readers, "weighing the heads"):
            boxes += zip(evidence.boxes.numpy(), is_right, strict=True)
            choosers += zip(pooled(evidence.members[:, :-1]).numpy()[..., None], is_right, strict=True)
            checker += zip(evidence.members[:, -1].numpy()[..., None], is_right, strict=True)
            present.extend(evidence.match.numpy()[is_right.any(axis=1)])
            absent.extend(lacking)
        match = (
            fit_match(np.array(present), np.array(absent), self.absent_share)
            if absent and self.learnt_absence
            else None
        )
        clarity, checks = (fit_weights(choices, [1.0])[0] for choices in (choosers, checker))
        return FusionWeights(
            boxes=fit_weights(boxes, FusionWeights().boxes), match=match, clarity=clarity, checks=checks
        )

    def _fit_crops(self, context: Context, readers: "PragmaticReaders", fusion: FusionWeights) -> list[float]:
        from scipy.special import softmax

        choices: list[Choice] = []
        for candidates, evidence, is_right, _ in _ask(context.get(self.records), readers, "weighing the crops"):
            scores = softmax(evidence.boxes.numpy() @ np.array(fusion.boxes, np.float32), axis=1)
            is_cropped, terms = (
                part.numpy() for part in readers.locator.crop_terms(evidence.queries, scores, candidates.crop)
            )
            choices += [(own[kept], right[kept]) for own, right, kept in zip(terms, is_right, is_cropped, strict=True)]
        return fit_weights(choices, fusion.crops)


def _ask(records: Records, readers: "PragmaticReaders", label: str) -> Iterator[_Asked]:
    import tensorflow as tf

    from deixis.data.words import plain_words
    from deixis.models.refexp.pragmatic.readers import Candidates

    for record in records.read("val", label=label):
        photo = record.photo
        given = [(s.text, region.box) for region in photo.regions for s in region.sentences if plain_words(s.text)]
        texts = tf.constant([text for text, _ in given] + [caption.text for caption in photo.captions], tf.string)
        for among_detected in (False, True):
            candidates = Candidates(readers, record, among_detected)
            if given and candidates.boxes:
                evidence = readers.locator.evidence(candidates.scene, texts, candidates.confidences)
                is_right = iou(np.array([box for _, box in given]), candidates.array) >= HIT_IOU
                own = tf.nest.map_structure(itemgetter(slice(len(given))), evidence)
                yield _Asked(candidates, own, is_right, evidence.match.numpy()[len(given) :])
