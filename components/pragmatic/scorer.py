"""Scores the pragmatic heads."""

from typing import TYPE_CHECKING

from deixis.components.refexp.scorer import BaseScorer
from deixis.components.stage import Context
from deixis.models.pragmatic.settings import ChoiceSettings, CropSettings
from deixis.models.siglip.settings import SiglipSettings

if TYPE_CHECKING:
    from deixis.beam_jobs.pragmatic_reader import PragmaticReaders


class Scorer(BaseScorer):
    gpus = "one"
    backbone: SiglipSettings
    crops: CropSettings | None
    choice: ChoiceSettings

    def readers(self, context: Context) -> "PragmaticReaders":
        from deixis.beam_jobs.pragmatic_reader import PragmaticReaders
        from deixis.models.pragmatic.storage import Heads

        return PragmaticReaders(Heads.load(context.get(self.trained).path), self.backbone, self.crops, self.choice)
