"""Exports the pragmatic heads with both of SigLIP's towers."""

from typing import TYPE_CHECKING

from deixis.components.artifacts import TrainedModel
from deixis.components.refexp.exporter import GroundingExporter
from deixis.models.encoders.settings import SiglipSettings
from deixis.models.refexp.pragmatic.settings import ChoiceSettings, CropSettings

if TYPE_CHECKING:
    from deixis.serving.export.refexp import Method


class Exporter(GroundingExporter):
    backbone: SiglipSettings
    crops: CropSettings | None
    choice: ChoiceSettings
    margin: float

    def method(self, trained: TrainedModel) -> "Method":
        from deixis.models.encoders.image_text import Siglip
        from deixis.models.refexp.pragmatic.storage import Heads
        from deixis.serving.export.pragmatic import PragmaticMethod

        return PragmaticMethod(Heads.load(trained.path), Siglip(self.backbone), self.crops, self.choice, self.margin)
