"""Exports the captioner with its backbone."""

from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import TrainedModel
from deixis.components.caption.generators import Search, open_generator
from deixis.components.exporter import BaseExporter
from deixis.evaluation.tables import Table
from deixis.models.encoders.settings import SiglipSettings

if TYPE_CHECKING:
    from deixis.serving.export.saved_model import Graph


class Exporter(BaseExporter):
    search: Search

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.models.encoders.cnn import Backbone
        from deixis.models.encoders.image_text import Siglip
        from deixis.serving.export.caption import CnnCaptionGraph, SiglipCaptionGraph

        generator = open_generator(trained, self.search)
        if isinstance(self.backbone, SiglipSettings):
            return SiglipCaptionGraph(generator, Siglip(self.backbone))
        return CnnCaptionGraph(generator, Backbone(trained.backbone(self.backbone)))

    def score_tables(self, scores: dict[str, Any]) -> list[Table]:
        from deixis.evaluation.metrics.captions import caption_table

        return [caption_table(f"Captions on {split}", figures) for split, figures in scores.items()]
