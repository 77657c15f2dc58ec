"""Exports the pragmatic heads with both of SigLIP's towers."""

from typing import TYPE_CHECKING

from deixis.components.artifacts import TrainedModel
from deixis.components.refexp.exporter import GroundingExporter
from deixis.models.pragmatic.settings import ChoiceSettings, CropSettings
from deixis.models.siglip.settings import SiglipSettings

if TYPE_CHECKING:
    from deixis.serving.signatures.refexp import Method


class Exporter(GroundingExporter):
    backbone: SiglipSettings
    crops: CropSettings | None
    choice: ChoiceSettings
    margin: float

    def method(self, trained: TrainedModel) -> "Method":
        from deixis.models.pragmatic.storage import Heads
        from deixis.models.siglip.towers import Siglip
        from deixis.serving.signatures.pragmatic_method import PragmaticMethod

        return PragmaticMethod(Heads.load(trained.path), Siglip(self.backbone), self.crops, self.choice, self.margin)
