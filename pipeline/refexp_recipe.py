"""The keys of a recipe for referring expressions."""

from typing import Literal, Self

from pydantic import model_validator

from deixis.components.data_checks import DataSettings
from deixis.components.evaluator import GateSettings
from deixis.components.refexp.divider import SemiSupervisedSettings
from deixis.components.refexp.proposals import ProposalSettings
from deixis.components.vocabulary import VocabularySettings
from deixis.formats.settings import Settings
from deixis.models.backbones.settings import BackboneSettings
from deixis.models.detector.settings import DetectorSettings
from deixis.models.refexp.settings import LossSettings, Prior, SpeakerSettings
from deixis.models.settings import SearchSettings, TrainingSettings


class GroundingRecipe(Settings):
    """The keys that both methods have."""

    task: Literal["refexp"]
    data: DataSettings = DataSettings()
    detector: DetectorSettings | None = DetectorSettings()
    proposals: ProposalSettings = ProposalSettings()
    vocabulary: VocabularySettings = VocabularySettings()
    gate: GateSettings = GateSettings()

    @property
    def runs_detector(self) -> bool:
        return self.proposals.source == "detector" and self.detector is not None

    @property
    def has_proposals(self) -> bool:
        return self.runs_detector or self.proposals.source in ("file", "dataset")


class RefexpRecipe(GroundingRecipe):
    method: Literal["paper"] = "paper"
    backbone: BackboneSettings = BackboneSettings()
    speaker: SpeakerSettings = SpeakerSettings()
    loss: LossSettings = LossSettings()
    training: TrainingSettings = TrainingSettings()
    semi_supervised: SemiSupervisedSettings = SemiSupervisedSettings()
    search: SearchSettings = SearchSettings()
    prior: Prior = "uniform"

    @model_validator(mode="after")
    def _negatives_have_a_source(self) -> Self:
        if self.loss.needs_detections and not self.has_proposals:
            raise ValueError("loss.negatives=hard_detected needs proposals: choose hard_true, or keep the detector")
        return self
