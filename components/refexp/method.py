"""Scoring, exporting, checking and reporting a model of referring expressions."""

import random
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.method import Method, records_to_check
from deixis.core.files import digest_of
from deixis.core.limits import MAX_SPEAKER_BOXES
from deixis.core.progress import progress
from deixis.core.storage import location
from deixis.data.dataset import Photo, Split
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
from deixis.evaluation.metrics.match import MatchAnswer, match_all, match_table, score_matches
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.choice import CONFIDENT
from deixis.models.detectors.settings import DetectorSettings, OpenDetectorSettings
from deixis.models.encoders.settings import MINILM, BackboneSettings, ImageTextSettings
from deixis.models.pretrained import PretrainedSettings
from deixis.models.refexp.grounding.settings import GroundingSettings
from deixis.models.refexp.mmi.settings import Prior
from deixis.models.settings import SearchSettings
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.queries import ExportedReader

if TYPE_CHECKING:
    from deixis.data.stored.records import Record
    from deixis.evaluation.reports.page import Card, Gallery
    from deixis.models.encoders.image_text import ImageTextEncoder
    from deixis.models.refexp.grounding.cached import CachedGrounder
    from deixis.models.refexp.grounding.grounder import Grounder
    from deixis.serving.export.detector import GraphDetector
    from deixis.serving.export.grounding import GroundingAnswerer
    from deixis.serving.export.saved_model import Graph

Readers = Callable[["Record"], PhotoReader]
EXAMPLES_SHOWN = 12
PHRASES_CHECKED, DESCRIPTIONS_CHECKED = 16, 4
"""The most in one photo, so that a crowded one doesn't make the gate slow."""
LEAST_COVERAGE = 0.5
_REMEDY = "It knows COCO's everyday objects. `deixis train` on the same data teaches one yours."
LEGEND = "Dashed yellow: the object meant. Green or red: the model's choice among the true boxes."


class RefexpMethod(Method):
    """What all models of referring expressions share. A subclass says how one answers."""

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

    @property
    def pretrained(self) -> list[BackboneSettings | PretrainedSettings]:
        return [each for each in (self.backbone, self.detector) if each]

    def score(self, trained: TrainedModel, records: Records, baseline: TrainedModel | None) -> dict[str, Any]:
        return self._score(self.readers(trained), records)

    def _score(self, readers: Readers, records: Records) -> dict[str, Any]:
        answers: dict[str, list[Answer]] = {"val": [], "test": []}
        matches: dict[str, list[MatchAnswer]] = {"val": [], "test": []}
        for split in ("val", "test"):
            for record in self._asked(records, split):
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

    def _asked(self, records: Records, split: Split) -> Iterable["Record"]:
        """Those whose phrases are scored."""
        return records.read(split, label=split)

    def _checked(self, records: Records) -> list["Record"]:
        return records_to_check(records)

    def compare(self, trained: TrainedModel, records: Records, exported: Predictor) -> list[Comparison]:
        readers = self.readers(trained)
        return [
            comparison
            for record in progress("checking the export", self._checked(records), unit="photo")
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


class MmiMethod(RefexpMethod):
    """The speaker of Mao et al., which locates by scoring a phrase for each box."""

    backbone: BackboneSettings
    search: SearchSettings
    prior: Prior

    def readers(self, trained: TrainedModel) -> Readers:
        from deixis.models.refexp.mmi.grounder import record_readers

        return record_readers(trained.path, self.search, self.prior)

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.models.encoders.cnn import Backbone
        from deixis.models.refexp.mmi.storage import TrainedSpeaker
        from deixis.serving.export.detector import GraphDetector
        from deixis.serving.export.mmi import MmiAnswerer
        from deixis.serving.export.refexp import RefexpGraph

        answerer = MmiAnswerer(TrainedSpeaker.load(trained.path), Backbone(self.backbone), self.search, self.prior)
        return RefexpGraph(answerer, GraphDetector(self.detector.build()) if self.detector else None)


class GroundingMethod(RefexpMethod):
    """The one model of every recipe but the paper's, here with a stock detector or none."""

    tolerance = 0.01  # Features are rounded, and a batch's size or the export's fused kernels can tip the rounding.
    tipped_share = 0.1

    backbone: ImageTextSettings | None
    open_detector: OpenDetectorSettings | None
    grounding: GroundingSettings

    @property
    def pretrained(self) -> list[BackboneSettings | PretrainedSettings]:
        return [*super().pretrained, *filter(None, [self.open_detector])]

    @property
    def stock_classes(self) -> Sequence[str]:
        return self.detector.build().classes if isinstance(self.detector, DetectorSettings) else ()

    def card(self, trained: TrainedModel) -> dict[str, Any]:
        card = super().card(trained)
        card["licences"] |= {MINILM.weights: MINILM.licence}
        return card

    def readers(self, trained: TrainedModel) -> "CachedGrounder":
        from deixis.models.detectors.cached import CachedDetector, CachedOpenDetector
        from deixis.models.encoders.cached import CachedEncoder
        from deixis.models.refexp.grounding.cached import CachedGrounder

        return CachedGrounder(
            self._grounder(trained),
            CachedEncoder(self.backbone) if self.backbone else None,
            CachedDetector(self.detector) if isinstance(self.detector, DetectorSettings) else None,
            CachedOpenDetector(self.open_detector) if self.open_detector else None,
        )

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.serving.export.detector import GraphDetector
        from deixis.serving.export.refexp import RefexpGraph

        detector = GraphDetector(self.detector.build()) if self.detector else None
        return RefexpGraph(self.answerer(trained, detector, self.encoder()), detector)

    def encoder(self) -> "ImageTextEncoder | None":
        from deixis.models.encoders.image_text import ImageTextEncoder

        return ImageTextEncoder(self.backbone) if self.backbone else None

    def answerer(
        self, trained: TrainedModel, detector: "GraphDetector | None", encoder: "ImageTextEncoder | None"
    ) -> "GroundingAnswerer":
        from deixis.serving.export.grounding import GroundingAnswerer, Networks

        open_detector = self.open_detector.build() if self.open_detector else None
        return GroundingAnswerer(self._grounder(trained), Networks(detector, encoder, open_detector))

    def _grounder(self, trained: TrainedModel) -> "Grounder":
        from deixis.models.refexp.grounding.grounder import Grounder
        from deixis.models.refexp.grounding.model import GroundingModel

        return Grounder(GroundingModel.load(trained.path, self.stock_classes), self.grounding)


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
