"""Exports a model of referring expressions with its backbone and detector."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import TrainedModel
from deixis.components.exporter import BaseExporter
from deixis.evaluation.tables import Table
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import BackboneSettings
from deixis.models.refexp.mmi.settings import Prior
from deixis.models.settings import SearchSettings

if TYPE_CHECKING:
    from deixis.serving.export.refexp import Method
    from deixis.serving.export.saved_model import Graph


class GroundingExporter(BaseExporter):
    detector: DetectorSettings | None

    @abstractmethod
    def method(self, trained: TrainedModel) -> "Method": ...

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.models.detectors.detr import Detector
        from deixis.serving.export.refexp import RefexpGraph

        return RefexpGraph(self.method(trained), Detector.pretrained(self.detector) if self.detector else None)

    def score_tables(self, scores: dict[str, Any]) -> list[Table]:
        from deixis.evaluation.metrics.grounding import precision_table

        return [precision_table(f"Locating on {split}", figures) for split, figures in scores.items()]

    def weight_files(self) -> list[Path | None]:
        return [*super().weight_files(), self.detector.own_weights if self.detector else None]

    def licences(self) -> dict[str, str]:
        return super().licences() | (self.detector.origin.licences if self.detector else {})


class Exporter(GroundingExporter):
    backbone: BackboneSettings
    search: SearchSettings
    prior: Prior

    def method(self, trained: TrainedModel) -> "Method":
        from deixis.models.encoders.cnn import Backbone
        from deixis.models.refexp.mmi.storage import TrainedSpeaker
        from deixis.serving.export.mmi import SpeakerMethod

        return SpeakerMethod(TrainedSpeaker.load(trained.path), Backbone(self.backbone), self.search, self.prior)
