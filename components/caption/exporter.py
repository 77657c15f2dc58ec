"""Exports the captioner with its backbone."""

from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import TrainedModel
from deixis.components.exporter import BaseExporter
from deixis.evaluation.tables import Table
from deixis.models.dcc.settings import CaptionSearchSettings

if TYPE_CHECKING:
    from deixis.serving.export import Graph


class Exporter(BaseExporter):
    search: CaptionSearchSettings

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.models.backbones.backbone import Backbone
        from deixis.models.dcc.captioner import Captioner
        from deixis.serving.signatures.caption import CaptionGraph

        return CaptionGraph(Captioner.read(trained.path), Backbone(trained.backbone(self.backbone)), self.search)

    def score_tables(self, scores: dict[str, Any]) -> list[Table]:
        from deixis.evaluation.caption_scores import caption_table

        return [caption_table(f"Captions on {split}", figures) for split, figures in scores.items()]
