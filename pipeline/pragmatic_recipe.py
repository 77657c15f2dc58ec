"""The keys of a recipe for the pragmatic listener and speaker."""

from typing import Literal, Self

from pydantic import model_validator

from deixis.components.pragmatic.phrase_maker import PhraseSettings
from deixis.models.pragmatic.settings import (
    ChoiceSettings,
    ContextSpeakerSettings,
    CropSettings,
    ListenerSettings,
    MixingSettings,
)
from deixis.models.refexp.settings import LossSettings
from deixis.models.settings import TrainingSettings
from deixis.models.siglip.settings import SiglipSettings
from deixis.pipeline.refexp_recipe import GroundingRecipe


class PragmaticRecipe(GroundingRecipe):
    method: Literal["pragmatic"]
    backbone: SiglipSettings = SiglipSettings()
    phrases: PhraseSettings = PhraseSettings()
    listener: ListenerSettings = ListenerSettings()
    listener_training: TrainingSettings = TrainingSettings()
    speaker: ContextSpeakerSettings = ContextSpeakerSettings()
    loss: LossSettings = LossSettings()
    speaker_training: TrainingSettings = TrainingSettings()
    crops: CropSettings | None = None
    mixing: MixingSettings = MixingSettings()
    choice: ChoiceSettings = ChoiceSettings()

    @model_validator(mode="after")
    def _negatives_are_true_boxes(self) -> Self:
        if self.loss.needs_detections:
            raise ValueError("this method trains on true boxes only: choose loss.negatives=hard_true")
        return self
