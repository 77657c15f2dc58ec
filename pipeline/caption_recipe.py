"""The keys of a recipe for captions."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from deixis.components.caption.hold_out import ClusterSettings
from deixis.components.caption.vocabulary import CaptionVocabularySettings
from deixis.components.data_checks import DataSettings
from deixis.components.evaluator import GateSettings
from deixis.formats.settings import Settings
from deixis.models.backbones.settings import BackboneSettings
from deixis.models.constrained.settings import ConstrainedSearchSettings, DecoderSettings, TaggerSettings
from deixis.models.dcc.settings import (
    CaptionerSettings,
    CaptionSearchSettings,
    ClassifierSettings,
    ConceptSettings,
    LanguageModelSettings,
    TransferSettings,
    WordVectorSettings,
)
from deixis.models.siglip.settings import SiglipSettings


def _as_words(value: Any) -> Any:
    """`dog,cat` is as good as `[dog, cat]`, and nothing as good as `[]`."""
    if value is None or isinstance(value, str):
        return [word.strip() for word in (value or "").split(",") if word.strip()]
    return value


Words = Annotated[tuple[str, ...], BeforeValidator(_as_words)]


class TextSettings(Settings):
    keep_every: PositiveInt = 1
    """Subsamples the unpaired text: 10 keeps every tenth sentence."""


class _CaptionKeys(Settings):
    task: Literal["caption"]
    hold_out: Words = ()
    """Words whose caption pairs are withheld. `paper` is the paper's eight; `clustered` chooses as it did."""
    synonyms: dict[str, Words] = Field(default_factory=dict)
    """Other words that name a held-out one."""
    sources: dict[str, str] = Field(default_factory=dict)
    """For a new word, the known word to borrow from, in place of the nearest."""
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
    method: Literal["paper"] = "paper"
    backbone: BackboneSettings = BackboneSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    language_model: LanguageModelSettings = LanguageModelSettings()
    captioner: CaptionerSettings = CaptionerSettings()
    transfer: TransferSettings = TransferSettings()
    search: CaptionSearchSettings = CaptionSearchSettings()


class ConstrainedRecipe(_CaptionKeys):
    """`word_vectors` serve only `hold_out: clustered` here."""

    method: Literal["constrained"]
    backbone: SiglipSettings = SiglipSettings()
    tagger: TaggerSettings = TaggerSettings()
    decoder: DecoderSettings = DecoderSettings()
    search: ConstrainedSearchSettings = ConstrainedSearchSettings()
