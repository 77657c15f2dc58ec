"""The keys of each method's recipes."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from deixis.components.caption.concepts import ClusterSettings
from deixis.components.caption.text import CaptionVocabularySettings
from deixis.components.evaluator import GateSettings
from deixis.components.examples import DataSettings
from deixis.components.refexp.phrases import PhraseSettings
from deixis.components.refexp.planner import LearnsHeldOut
from deixis.components.refexp.proposals import ProposalSettings
from deixis.components.refexp.semi_supervised import SemiSupervisedSettings
from deixis.components.vocabulary import VocabularySettings
from deixis.core.processor import Precision
from deixis.core.settings import Settings
from deixis.models.caption.constrained.settings import ConstrainedSearchSettings, DecoderSettings, TaggerSettings
from deixis.models.caption.dcc.settings import (
    CaptionerSettings,
    CaptionSearchSettings,
    ClassifierSettings,
    ConceptSettings,
    LanguageModelSettings,
    TransferSettings,
    WordVectorSettings,
)
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import BackboneSettings, ImageTextSettings
from deixis.models.refexp.grounding.settings import CompositionSettings, CropSettings, FusionSettings
from deixis.models.refexp.listeners.settings import (
    ChoiceSettings,
    ContextSpeakerSettings,
    ListenerSettings,
)
from deixis.models.refexp.mmi.settings import LossSettings, Prior, SpeakerSettings
from deixis.models.settings import SearchSettings, TrainingSettings


def _as_words(value: Any) -> Any:
    """`dog,cat` is as good as `[dog, cat]`, and nothing as good as `[]`."""
    if value is None or isinstance(value, str):
        return [word.strip() for word in (value or "").split(",") if word.strip()]
    return value


Words = Annotated[tuple[str, ...], BeforeValidator(_as_words)]


class PrecisionKey(Settings):
    """The key that every recipe with a pretrained transformer shares."""

    precision: Precision = "float32"
    """Of the export's pretrained backbones. `bfloat16` is smaller, and faster on processors that have it."""


class GroundingRecipe(Settings):
    """The keys that both methods have."""

    task: Literal["refexp"]
    data: DataSettings = DataSettings()
    detector: DetectorSettings | None = DetectorSettings()
    """The stock detector. With `null`, the model has no `detect` or `find` and is 166 MB smaller."""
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
    """The speaker of Mao et al."""

    method: Literal["paper"] = "paper"
    backbone: BackboneSettings = BackboneSettings()
    speaker: SpeakerSettings = SpeakerSettings()
    loss: LossSettings = LossSettings()
    training: TrainingSettings = TrainingSettings()
    semi_supervised: SemiSupervisedSettings = SemiSupervisedSettings()
    search: SearchSettings = SearchSettings()
    prior: Prior = "uniform"
    """Equation 1's prior over detected boxes. `confidence` is the detector's."""

    @model_validator(mode="after")
    def _negatives_have_a_source(self) -> Self:
        if self.loss.needs_detections and not self.has_proposals:
            raise ValueError("loss.negatives=hard_detected needs proposals: choose hard_true, or keep the detector")
        return self


class HeadKeys(Settings):
    """The pragmatic listeners' and speaker's."""

    vocabulary: VocabularySettings = VocabularySettings()
    backbone: ImageTextSettings = ImageTextSettings()
    phrases: PhraseSettings = PhraseSettings()
    listener: ListenerSettings = ListenerSettings()
    listener_training: TrainingSettings = TrainingSettings()
    speaker: ContextSpeakerSettings = ContextSpeakerSettings()
    loss: LossSettings = LossSettings()
    speaker_training: TrainingSettings = TrainingSettings()
    crops: CropSettings | None = None
    """A closer look at a phrase's likeliest boxes, and at looks. `refexp-fast` has none."""
    mixing: FusionSettings = FusionSettings()
    choice: ChoiceSettings = ChoiceSettings()
    composition: CompositionSettings | None = None
    """Fits how much the program, detectors and listeners count. Without it, the listeners and speaker choose."""

    @model_validator(mode="after")
    def _negatives_are_true_boxes(self) -> Self:
        if self.loss.needs_detections:
            raise ValueError("this method trains on true boxes only: choose loss.negatives=hard_true")
        return self


class PragmaticRecipe(PrecisionKey, HeadKeys, GroundingRecipe):
    """Listeners and a speaker on a frozen image-text encoder."""

    method: Literal["pragmatic"]


HURRIED_MINUTES = 5
"""Exporting a model with looks, and trying it as TF Serving would, can take this long by themselves."""


class ClassRecipe(PrecisionKey):
    """A detector of the data's own classes, as `deixis train` makes."""

    task: Literal["refexp"]
    method: Literal["classes"]
    data: DataSettings = DataSettings()
    detector: DenseSettings = DenseSettings()
    stock_detector: DetectorSettings | None = DetectorSettings()
    """Its boxes are used if they are better on `val`. With `null` it is not tried."""
    minutes: PositiveFloat | None = None
    """How long the run should take on the machine that plans it. By default the data decides, or on a GPU 15."""
    learn_held_out: LearnsHeldOut = "drawn"
    """The photos of `val` and `test` that the detector learns from once scored. `drawn` spares the data's own."""
    names: dict[str, Words] = Field(default_factory=dict)
    """What people call each class, the preferred name first."""
    looks: bool = True
    """Adds SigLIP and OWL-ViT, for looks, things that are no class, fine classes, fuller captions and teaching.

    They run only for a phrase that needs them. Without them the model is far smaller, and still judges colours.
    """
    sentences: HeadKeys | None = None
    """Also trains listeners and a speaker, on the data's sentences."""
    margin: PositiveFloat = 0.7
    """A box is a rival of the best if its log score is within this."""
    gate: GateSettings = GateSettings()

    @property
    def is_hurried(self) -> bool:
        return self.minutes is not None and self.minutes < HURRIED_MINUTES

    @model_validator(mode="after")
    def _listeners_have_an_encoder(self) -> Self:
        if self.sentences and not self.looks:
            raise ValueError("learning from sentences takes SigLIP: leave out looks=false, or use refexp-classes")
        return self


class TextSettings(Settings):
    """The unpaired text."""

    keep_every: PositiveInt = 1
    """Subsamples the unpaired text: 10 keeps every tenth sentence."""


class _CaptionKeys(Settings):
    task: Literal["caption"]
    hold_out: Words = ()
    """Words whose caption pairs are withheld, as `dog,cat`.

    `paper` is the paper's eight; `clustered` chooses as it did.
    """
    synonyms: dict[str, Words] = Field(default_factory=dict)
    """Other words that name a held-out one, as `synonyms.dog=puppy,hound`."""
    sources: dict[str, str] = Field(default_factory=dict)
    """The known word that a new one borrows from, as `sources.okapi=giraffe`. By default, the nearest."""
    clusters: ClusterSettings = ClusterSettings()
    data: DataSettings = DataSettings()
    text: TextSettings = TextSettings()
    word_vectors: WordVectorSettings = WordVectorSettings()
    vocabulary: CaptionVocabularySettings = CaptionVocabularySettings()
    concepts: ConceptSettings = ConceptSettings()
    meteor: bool = True
    """Report METEOR, which needs Java and a while to start."""
    gate: GateSettings = GateSettings()


class CaptionRecipe(_CaptionKeys):
    """The Deep Compositional Captioner of Hendricks et al."""

    method: Literal["paper"] = "paper"
    backbone: BackboneSettings = BackboneSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    language_model: LanguageModelSettings = LanguageModelSettings()
    captioner: CaptionerSettings = CaptionerSettings()
    transfer: TransferSettings = TransferSettings()
    search: CaptionSearchSettings = CaptionSearchSettings()


class ConstrainedRecipe(PrecisionKey, _CaptionKeys):
    """A tagger, a decoder and constrained search. `word_vectors` serve only `hold_out: clustered` here."""

    method: Literal["constrained"]
    backbone: ImageTextSettings = ImageTextSettings()
    tagger: TaggerSettings = TaggerSettings()
    decoder: DecoderSettings = DecoderSettings()
    search: ConstrainedSearchSettings = ConstrainedSearchSettings()


Recipe = RefexpRecipe | PragmaticRecipe | ClassRecipe | CaptionRecipe | ConstrainedRecipe
