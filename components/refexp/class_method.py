"""Scoring, exporting, checking and reporting a model of the user's classes."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.method import records_to_check
from deixis.components.refexp.duration import ASKED_PHOTOS
from deixis.components.refexp.method import EXAMPLES_SHOWN, GroundingMethod, poor_coverage
from deixis.core.files import digest_of
from deixis.core.progress import progress
from deixis.core.storage import location
from deixis.data.dataset import SPLITS, Split
from deixis.data.language.class_names import names_with
from deixis.evaluation.metrics.classes import DETECTION, named_rightly, photos_known, plain_table
from deixis.evaluation.metrics.detection import detection_tables, score_detections, worst_misses
from deixis.evaluation.metrics.grounding import precision_table
from deixis.evaluation.tables import Table
from deixis.models.caption.constrained.settings import CAPTIONER_FILES
from deixis.models.detectors.dense.choice import CONFIDENT, Choice
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.trained_on import TrainedOn
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.queries import ExportedReader

if TYPE_CHECKING:
    from deixis.data.stored.records import Record
    from deixis.evaluation.reports.page import Gallery
    from deixis.serving.export.saved_model import Graph

_REMEDY = (
    "Box more photos, with every object of each class boxed, or give it longer with --minutes. "
    "The report shows which classes fail."
)
_FEW_TO_CALIBRATE, _MOST_NAMED = 5, 10
_MOST_CHECKED = 10
"""Photos that are put to the export. Each has many boxes to compare, and takes the detector seconds."""
_LEGEND = "Green: right. Red: a confident box on nothing, or with the wrong class. Dashed yellow: the object missed."


class ClassMethod(GroundingMethod):
    """The grounding model with a trained detector, whose own figures are scored too."""

    has_steady_detections = False  # Weak boxes change places, or cross a threshold.

    detector: DenseSettings
    among_detected: bool = True
    check_detector: bool = True
    has_sentences: bool
    """Then those are what the gate scores, and not the detector."""
    asked_photos: int = ASKED_PHOTOS
    """The most of a split on which descriptions and made phrases are scored. The detector is scored on all."""

    def card(self, trained: TrainedModel) -> dict[str, Any]:
        card, choice = super().card(trained), Choice.read(trained.path)
        del card["licences"][self.detector.weights]
        card["licences"] |= self.detector.as_trained(trained.path).licences
        card["licences"] |= choice.stock.licences if choice.stock else {}
        return card | {"classes": {name.label: list(name.singulars) for name in choice.names}}

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.models.kernels import compact_towers
        from deixis.serving.export.caption import ClassCaptionGraph
        from deixis.serving.export.detector import GraphDetector
        from deixis.serving.export.refexp import RefexpGraph

        with compact_towers():  # Most phrases about the user's classes never run them.
            encoder = self.encoder()
            detector = GraphDetector(self.detector.build(trained.path, None, encoder))
            answerer = self.answerer(trained, detector, encoder)
        names, has_decoder = Choice.read(trained.path).names, (trained.path / CAPTIONER_FILES[0]).exists()
        captions = ClassCaptionGraph(names, detector.detect, trained.path, encoder if has_decoder else None)
        return RefexpGraph(answerer, detector, [captions])

    def score(self, trained: TrainedModel, records: Records, baseline: TrainedModel | None) -> dict[str, Any]:
        summary = self._score(readers := self.readers(trained), records)
        for split in (split for split in SPLITS if split != "train" and records.counts[split]["boxes"]):
            photos = [record.photo for record in records.read(split)]
            names = names_with(Choice.read(trained.path).names, (r.category for p in photos for r in p.regions))
            by_photo = [named_rightly(record.photo, readers(record), names) for record in self._asked(records, split)]
            named = list(chain.from_iterable(by_photo))
            known = {"photos": photos_known(photos, TrainedOn.read(trained.path)), "photos_asked": len(by_photo)}
            summary["scores"].setdefault(split, {})[DETECTION] = score_detections(photos, CONFIDENT, named) | known
            summary["examples"]["detections"] = worst_misses(photos, CONFIDENT, EXAMPLES_SHOWN)
        on_val = summary["scores"]["val"][DETECTION]
        summary["warnings"] = poor_coverage(on_val["coverage"], _REMEDY)
        summary["warnings"] += _thin_calibration(on_val, Choice.read(trained.path))
        if not self.has_sentences:
            boxes = [
                (r.photo.digest, [(each.box, each.category) for each in r.photo.regions]) for r in records.read("val")
            ]
            summary |= {"val_score": on_val["ap50"], "val_digest": digest_of(boxes)}
        return summary

    def _asked(self, records: Records, split: Split) -> Iterable["Record"]:
        count = records.counts[split]["photos"]
        if self.has_sentences or count <= self.asked_photos:
            return super()._asked(records, split)
        evenly_spaced = {turn * count // self.asked_photos for turn in range(self.asked_photos)}
        asked = [record for place, record in enumerate(records.read(split)) if place in evenly_spaced]
        return progress(split, asked, unit="photo")

    def _checked(self, records: Records) -> list["Record"]:
        return records_to_check(records, min(self.asked_photos, _MOST_CHECKED))

    def score_on_val(self, records: Records, served: Predictor) -> float | None:
        if self.has_sentences:
            return super().score_on_val(records, served)
        photos = (record.photo for record in records.read("val", label="val"))
        detected = [replace(photo, detections=ExportedReader(served, photo).detect()) for photo in photos]
        return float(score_detections(detected, CONFIDENT)["ap50"])

    def headline(self, split: str, scores: dict[str, Any]) -> Table:
        return plain_table(split, scores)

    def tables(self, summary: dict[str, Any]) -> list[Table]:
        split, scores = list(summary["scores"].items())[-1]
        first, *rest = super().tables(summary)
        details = [*detection_tables(split, scores[DETECTION]), precision_table(f"Locating on {split}", scores)]
        return [first, *details, *rest]

    def galleries(self, summary: dict[str, Any]) -> list["Gallery"]:
        from deixis.evaluation.reports.page import Card, Gallery

        cards = [
            Card(location(each["photo"]), each["lines"], each["boxes"]) for each in summary["examples"]["detections"]
        ]
        return [Gallery("The detector's worst misses", cards, _LEGEND), *super().galleries(summary)]


def _thin_calibration(on_val: dict[str, Any], choice: Choice) -> list[str]:
    """The warning for classes of which `val` has too few boxes to show whether their confidences are right."""
    counts = {name.label: on_val["classes"].get(name.label, {}).get("boxes", 0) for name in choice.names}
    if not (few := [f"{label} ({count})" for label, count in counts.items() if count < _FEW_TO_CALIBRATE]):
        return []
    named = ", ".join(few[:_MOST_NAMED]) + f" and {len(few) - _MOST_NAMED:,} more" * (len(few) > _MOST_NAMED)
    return [
        f"Confidences are calibrated on val, which has too few boxes of these classes to vouch for theirs: {named}."
    ]
