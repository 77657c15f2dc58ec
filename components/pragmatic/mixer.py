"""Puts the heads together, with weights and calibration fitted on `val`."""

import dataclasses
import shutil
from collections.abc import Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.pragmatic.artifacts import FittedLens
from deixis.components.stage import Context, Stage
from deixis.formats.boxes import iou
from deixis.formats.dataset import HIT_IOU
from deixis.formats.progress import progress, say
from deixis.models.pragmatic.mixing import Choice, Mixing, fit_match, fit_weights
from deixis.models.pragmatic.settings import ChoiceSettings, CropSettings
from deixis.models.siglip.settings import SiglipSettings

if TYPE_CHECKING:
    from deixis.beam_jobs.pragmatic_reader import Candidates, PragmaticReaders
    from deixis.models.pragmatic.locator import Evidence


class _Asked(NamedTuple):
    """People's phrases for one photo, among its true or its detected boxes."""

    candidates: "Candidates"
    evidence: "Evidence"
    is_right: np.ndarray
    absent: np.ndarray
    """The `match` terms of the phrases for things that the photo lacks."""


class Mixer(Stage[TrainedModel]):
    produces = TrainedModel
    gpus = "one"
    records: Stage[Records]
    lens: Stage[FittedLens]
    listener: Stage[TrainedModel]
    speaker: Stage[TrainedModel]
    backbone: SiglipSettings
    crops: CropSettings | None
    absent_share: float
    learnt_absence: bool

    def run(self, context: Context, output: TrainedModel) -> None:
        from deixis.beam_jobs.pragmatic_reader import PragmaticReaders
        from deixis.models.pragmatic.storage import Heads, save_mixing

        for part in (context.get(self.lens), context.get(self.listener), context.get(self.speaker)):
            ignored = shutil.ignore_patterns("artifact.json", "summary.json")
            shutil.copytree(part.path, output.path, ignore=ignored, dirs_exist_ok=True)
        save_mixing(Mixing(), output.path)
        readers = PragmaticReaders(Heads.load(output.path), self.backbone, self.crops, ChoiceSettings())
        mixing = self._first_look(context, readers)
        if self.crops:
            mixing = dataclasses.replace(mixing, crops=self._closer_look(context, readers, mixing))
        say("  " + "; ".join(f"{name} {weights}" for name, weights in dataclasses.asdict(mixing).items()))
        save_mixing(mixing, output.path)

    def _first_look(self, context: Context, readers: "PragmaticReaders") -> Mixing:
        from deixis.models.pragmatic.hearing import pooled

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
        return Mixing(boxes=fit_weights(boxes, Mixing().boxes), match=match, clarity=clarity, checks=checks)

    def _closer_look(self, context: Context, readers: "PragmaticReaders", mixing: Mixing) -> list[float]:
        from scipy.special import softmax

        choices: list[Choice] = []
        for candidates, evidence, is_right, _ in _ask(context.get(self.records), readers, "weighing the crops"):
            scores = softmax(evidence.boxes.numpy() @ np.array(mixing.boxes, np.float32), axis=1)
            is_cropped, terms = (
                part.numpy() for part in readers.locator.closer_look(evidence, scores, candidates.crop)
            )
            choices += [(own[kept], right[kept]) for own, right, kept in zip(terms, is_right, is_cropped, strict=True)]
        return fit_weights(choices, mixing.crops)


def _ask(records: Records, readers: "PragmaticReaders", label: str) -> Iterator[_Asked]:
    import tensorflow as tf

    from deixis.beam_jobs.pragmatic_reader import Candidates
    from deixis.formats.kinds import plain_words
    from deixis.formats.records import read_records

    for record in progress(
        label, read_records(records.shards("val")), total=records.counts["val"]["photos"], unit="photo"
    ):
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
