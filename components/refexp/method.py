"""Scoring, exporting, checking and reporting a model of referring expressions."""

import random
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.method import Method, records_to_check
from deixis.core.files import digest_of
from deixis.core.limits import MAX_SPEAKER_BOXES
from deixis.core.progress import progress
from deixis.core.storage import location
from deixis.data.dataset import Photo
from deixis.evaluation.metrics.agreement import Comparison, compare_detections, compare_rankings, compare_texts
from deixis.evaluation.metrics.answers import (
    Answer,
    PhotoReader,
    describe_photo,
    generated_questions,
    human_questions,
    locate_all,
)
from deixis.evaluation.metrics.grounding import coverage, headline_score, precision_table, score_answers, text_table
from deixis.evaluation.metrics.match import Matched, match_all, match_table, score_matches
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.choice import CONFIDENT
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import MINILM, BackboneSettings, ImageTextSettings
from deixis.models.pretrained import PretrainedSettings
from deixis.models.refexp.compositional.settings import CompositionSettings
from deixis.models.refexp.mmi.settings import Prior
from deixis.models.refexp.pragmatic.settings import ChoiceSettings, CropSettings
from deixis.models.settings import SearchSettings
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.queries import ExportedReader

if TYPE_CHECKING:
    from deixis.data.records import Record
    from deixis.evaluation.reports.page import Card, Gallery
    from deixis.models.refexp.compositional.readers import CompositionalReaders
    from deixis.models.refexp.pragmatic.readers import PragmaticReaders
    from deixis.serving.export.refexp import Answerer
    from deixis.serving.export.saved_model import Graph

Readers = Callable[["Record"], PhotoReader]
EXAMPLES_SHOWN = 12
PHRASES_CHECKED, DESCRIPTIONS_CHECKED = 16, 4
"""The most in one photo, so that a crowded one doesn't make the gate slow."""
LEAST_COVERAGE = 0.5
_REMEDY = "It knows COCO's everyday objects. `deixis train` on the same data teaches one yours."
LEGEND = "Dashed yellow: the object meant. Green or red: the model's choice among the true boxes."


class GroundingMethod(Method):
    signature = "locate"
    tolerance: ClassVar[float] = 1e-3
    """For a box's score or confidence, between the export and the trained model."""
    has_steady_detections: ClassVar[bool] = True
    """Whether both list the same boxes in the same order, so that scores among them can be compared."""

    backbone: BackboneSettings | ImageTextSettings | None
    detector: PretrainedSettings | None
    among_detected: bool
    """Whether the records have detections to score on."""
    check_detector: bool
    """Whether those came from `detector`."""

    @abstractmethod
    def readers(self, trained: TrainedModel) -> Readers:
        """The trained model, on stored features."""

    @abstractmethod
    def answerer(self, trained: TrainedModel) -> "Answerer":
        """The same, on pixels and inside a graph."""

    @property
    def pretrained(self) -> list[BackboneSettings | PretrainedSettings]:
        return [each for each in (self.backbone, self.detector) if each]

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.serving.export.refexp import RefexpGraph

        return RefexpGraph(self.answerer(trained), self.detector.build() if self.detector else None)

    def score(self, trained: TrainedModel, records: Records, baseline: TrainedModel | None) -> dict[str, Any]:
        readers = self.readers(trained)
        answers: dict[str, list[Answer]] = {"val": [], "test": []}
        matches: dict[str, list[Matched]] = {"val": [], "test": []}
        for split in ("val", "test"):
            for record in records.read(split, label=split):
                reader, photo = readers(record), record.photo
                questions = human_questions(photo) + generated_questions(photo, describe_photo(photo, reader))
                for among_detected in sorted({False, self.among_detected}):
                    answers[split] += locate_all(questions, reader, among_detected)
                    matches[split] += match_all(photo, reader, among_detected)
        asked = [
            (answer.photo.digest, answer.region.box, answer.sentence.text, len(answer.ranked))
            for answer in answers["val"]
            if not (answer.is_generated or answer.among_detected)
        ]
        return {
            "scores": {split: score_answers(given) for split, given in answers.items() if given},
            "match": {split: score_matches(given) for split, given in matches.items() if given},
            "val_score": headline_score(answers["val"]),
            "val_digest": digest_of(asked),
            "examples": _examples(answers["test"] or answers["val"]),
            "warnings": poor_coverage(coverage(answers["val"]), _REMEDY),
        }

    def compare(self, trained: TrainedModel, records: Records, exported: Predictor) -> list[Comparison]:
        readers = self.readers(trained)
        return [
            comparison
            for record in progress("checking the export", records_to_check(records), unit="photo")
            for comparison in self._compare(record.photo, readers(record), ExportedReader(exported, record.photo))
        ]

    def _compare(self, photo: Photo, stored: PhotoReader, exported: ExportedReader) -> Iterator[Comparison]:
        if self.check_detector:
            yield from compare_detections(photo, exported.detect(), CONFIDENT, self.tolerance)
        if texts := [question.sentence.text for question in human_questions(photo)][:PHRASES_CHECKED]:
            for among_detected in sorted({False, self.check_detector and self.has_steady_detections}):
                kind = f"phrases located among {'detected' if among_detected else 'true'} boxes"
                rankings = stored.rank(texts, among_detected), exported.rank(texts, among_detected)
                yield from compare_rankings(kind, photo, *rankings, self.tolerance)
        if 0 < len(photo.regions) <= MAX_SPEAKER_BOXES:
            targets = range(min(len(photo.regions), DESCRIPTIONS_CHECKED))
            yield from compare_texts("descriptions", photo, stored.describe(targets), exported.describe(targets))

    def score_on_val(self, records: Records, served: Predictor) -> float | None:
        return headline_score(
            answer
            for photo in (record.photo for record in records.read("val", label="val"))
            for answer in locate_all(human_questions(photo), ExportedReader(served, photo), among_detected=False)
        )

    def headline(self, split: str, scores: dict[str, Any]) -> Table:
        return precision_table(f"Locating on {split}", scores)

    def tables(self, summary: dict[str, Any]) -> list[Table]:
        test_first = list(reversed(summary["scores"].items()))
        return [
            *(self.headline(split, scores) for split, scores in test_first),
            *(match_table(split, figures) for split, figures in reversed(summary["match"].items())),
            *(text_table(f"Generated against given sentences on {split}", scores) for split, scores in test_first),
        ]

    def galleries(self, summary: dict[str, Any]) -> list["Gallery"]:
        from deixis.evaluation.reports.page import Gallery

        titles = {"hits": "Hits", "misses": "Misses", "generated": "The model's own descriptions"}
        return [
            Gallery(title, [_card(example, name == "generated") for example in summary["examples"][name]], LEGEND)
            for name, title in titles.items()
        ]


class MmiMethod(GroundingMethod):
    backbone: BackboneSettings
    search: SearchSettings
    prior: Prior

    def readers(self, trained: TrainedModel) -> Readers:
        from deixis.models.refexp.mmi.grounder import record_readers

        return record_readers(trained.path, self.search, self.prior)

    def answerer(self, trained: TrainedModel) -> "Answerer":
        from deixis.models.encoders.cnn import Backbone
        from deixis.models.refexp.mmi.storage import TrainedSpeaker
        from deixis.serving.export.mmi import MmiAnswerer

        return MmiAnswerer(TrainedSpeaker.load(trained.path), Backbone(self.backbone), self.search, self.prior)


class PragmaticMethod(GroundingMethod):
    tolerance = 0.01  # Patches are rounded to float16, and a batch's size can tip the rounding.
    tipped_share = 0.1

    backbone: ImageTextSettings
    detector: DetectorSettings | None
    crops: CropSettings | None
    choice: ChoiceSettings
    margin: float
    composition: CompositionSettings | None = None
    """Its `open_detector` is one that the model has."""

    @property
    def pretrained(self) -> list[BackboneSettings | PretrainedSettings]:
        open_detector = self.composition.open_detector if self.composition else None
        return [*super().pretrained, *filter(None, [open_detector])]

    def card(self, trained: TrainedModel) -> dict[str, Any]:
        card = super().card(trained)
        card["licences"] |= {MINILM.weights: MINILM.licence} if self.composition else {}
        return card

    def readers(self, trained: TrainedModel) -> "PragmaticReaders | CompositionalReaders":
        return self.composed(trained, self.learnt(trained)) if self.composition else self.learnt(trained)

    def learnt(self, trained: TrainedModel) -> "PragmaticReaders":
        """The listeners and the speaker alone."""
        from deixis.models.refexp.pragmatic.readers import PragmaticReaders
        from deixis.models.refexp.pragmatic.storage import Heads

        return PragmaticReaders(Heads.load(trained.path), self.backbone, self.crops, self.choice)

    def composed(self, trained: TrainedModel, learnt: "PragmaticReaders") -> "CompositionalReaders":
        from deixis.models.refexp.compositional.readers import CompositionalReaders
        from deixis.models.refexp.compositional.weights import Composition

        assert self.composition is not None
        weights = Composition.read(trained.path)
        return CompositionalReaders(weights, learnt, self.composition, self.detector, self.choice, self.margin)

    def answerer(self, trained: TrainedModel) -> "Answerer":
        from deixis.models.encoders.image_text import ImageTextEncoder
        from deixis.models.refexp.compositional.weights import Composition
        from deixis.models.refexp.pragmatic.storage import Heads
        from deixis.serving.export.compositional import CompositionalAnswerer
        from deixis.serving.export.pragmatic import PragmaticAnswerer

        heads, encoder = Heads.load(trained.path), ImageTextEncoder(self.backbone)
        learnt = PragmaticAnswerer(heads, encoder, self.crops, self.choice, self.margin)
        if not (settings := self.composition):
            return learnt
        weights = Composition.read(trained.path)
        open_detector = settings.open_detector.build() if settings.open_detector else None
        return CompositionalAnswerer(weights, learnt, open_detector, settings.boxes_per_noun, self.choice, self.margin)


def poor_coverage(share: float | None, remedy: str) -> list[str]:
    """The warning for a detector that puts a box on only this `share` of the `val` objects, if that is too few."""
    if share is None or share >= LEAST_COVERAGE:
        return []
    return [
        f"The detector finds only {share:.0%} of the val objects, so without given boxes it will mostly miss. {remedy}"
    ]


def _examples(answers: Sequence[Answer]) -> dict[str, list[dict[str, Any]]]:
    """A seeded draw of each outcome among true boxes, no photo twice in one."""
    drawn: dict[str, dict[str, dict[str, Any]]] = {"hits": {}, "misses": {}, "generated": {}}
    for answer in random.Random(0).sample(answers, len(answers)):
        group = drawn["generated" if answer.is_generated else "hits" if answer.is_right() else "misses"]
        if answer.ranked and not answer.among_detected and len(group) < EXAMPLES_SHOWN:
            group[answer.photo.path] = {
                "photo": answer.photo.path,
                "text": answer.sentence.text,
                "human": answer.region.sentences[0].text,
                "truth": answer.region.box,
                "chosen": answer.ranked[0],
                "is_right": answer.is_right(),
            }
    return {name: list(group.values()) for name, group in drawn.items()}


def _card(example: dict[str, Any], is_generated: bool) -> "Card":
    from deixis.evaluation.reports.page import Card

    lines = [("model", example["text"]), ("given", example["human"])] if is_generated else [("phrase", example["text"])]
    boxes = [("right" if example["is_right"] else "wrong", example["chosen"]), ("truth", example["truth"])]
    return Card(location(example["photo"]), lines, boxes)
