"""Scores the pragmatic heads."""

from typing import TYPE_CHECKING

from deixis.components.refexp.scorer import BaseScorer
from deixis.components.stage import Context
from deixis.models.encoders.settings import SiglipSettings
from deixis.models.refexp.pragmatic.settings import ChoiceSettings, CropSettings

if TYPE_CHECKING:
    from deixis.models.refexp.pragmatic.readers import PragmaticReaders


class Scorer(BaseScorer):
    gpus = "one"
    backbone: SiglipSettings
    crops: CropSettings | None
    choice: ChoiceSettings

    def readers(self, context: Context) -> "PragmaticReaders":
        from deixis.models.refexp.pragmatic.readers import PragmaticReaders
        from deixis.models.refexp.pragmatic.storage import Heads

        return PragmaticReaders(Heads.load(context.get(self.trained).path), self.backbone, self.crops, self.choice)
