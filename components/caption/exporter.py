"""Exports the captioner with its backbone."""

from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import TrainedModel
from deixis.components.caption.narrators import Search, open_narrator
from deixis.components.exporter import BaseExporter
from deixis.evaluation.tables import Table
from deixis.models.siglip.settings import SiglipSettings

if TYPE_CHECKING:
    from deixis.serving.export import Graph


class Exporter(BaseExporter):
    search: Search

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.models.backbones.backbone import Backbone
        from deixis.models.siglip.towers import Siglip
        from deixis.serving.signatures.caption import CnnCaptionGraph, SiglipCaptionGraph

        narrator = open_narrator(trained, self.search)
        if isinstance(self.backbone, SiglipSettings):
            return SiglipCaptionGraph(narrator, Siglip(self.backbone))
        return CnnCaptionGraph(narrator, Backbone(trained.backbone(self.backbone)))

    def score_tables(self, scores: dict[str, Any]) -> list[Table]:
        from deixis.evaluation.caption_scores import caption_table

        return [caption_table(f"Captions on {split}", figures) for split, figures in scores.items()]
