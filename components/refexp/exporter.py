"""Exports the speaker with its backbone and detector."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import TrainedModel
from deixis.components.exporter import BaseExporter
from deixis.evaluation.tables import Table
from deixis.models.backbones.settings import BackboneSettings
from deixis.models.detector.settings import DetectorSettings
from deixis.models.refexp.settings import Prior
from deixis.models.settings import SearchSettings

if TYPE_CHECKING:
    from deixis.serving.export import Graph


class Exporter(BaseExporter):
    backbone: BackboneSettings
    detector: DetectorSettings | None
    search: SearchSettings
    prior: Prior

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.models.backbones.backbone import Backbone
        from deixis.models.detector.detector import Detector
        from deixis.models.refexp.storage import TrainedSpeaker
        from deixis.serving.signatures.refexp import RefexpGraph

        detector = Detector.pretrained(self.detector) if self.detector else None
        return RefexpGraph(
            TrainedSpeaker.load(trained.path), Backbone(self.backbone), detector, self.search, self.prior
        )

    def score_tables(self, scores: dict[str, Any]) -> list[Table]:
        from deixis.evaluation.grounding_scores import precision_table

        return [precision_table(f"Locating on {split}", figures) for split, figures in scores.items()]

    def weight_files(self) -> list[Path | None]:
        return [*super().weight_files(), self.detector.origin.local_weights if self.detector else None]

    def licences(self) -> dict[str, str]:
        return super().licences() | (self.detector.origin.licences if self.detector else {})
