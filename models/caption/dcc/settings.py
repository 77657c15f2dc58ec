"""The captioner's recipe keys."""

from typing import Literal

from pydantic import PositiveInt

from deixis.core.settings import DropoutRate, Settings, UserPath
from deixis.models.settings import SearchSettings, TrainingSettings


class WordVectorSettings(Settings):
    """CBOW on the unpaired text, for choosing sources and clusters."""

    file: UserPath | None = None
    """A word2vec file, text or binary, to use instead of training on the unpaired text."""
    size: PositiveInt = 100
    """The length of a vector."""
    window: PositiveInt = 5
    """Words of context on each side."""
    epochs: PositiveInt = 5
    """Passes over the text."""
    min_count: PositiveInt = 3
    """Rarer words get no vector."""


class ClassifierSettings(Settings):
    """The lexical classifier and its training."""

    new_words_from: Literal["both", "in_domain", "folders"] = "both"
    """In-domain photos are those whose captions were held out; folders are those of `--objects`."""
    fine_tune: bool = False
    """Train the CNN too, on pixels. Photos only."""
    dropout: DropoutRate = 0.0
    """The dropout rate."""
    training: TrainingSettings = TrainingSettings()


class LanguageModelSettings(Settings):
    """The language model, which learns from unpaired text."""

    width: PositiveInt = 256
    """Of the word embeddings, and of the LSTM."""
    dropout: DropoutRate = 0.0
    """The dropout rate."""
    max_words: PositiveInt = 50
    """Longer unpaired sentences are passed over."""
    training: TrainingSettings = TrainingSettings()


class CaptionerSettings(Settings):
    """The multimodal unit, which joins those two."""

    own_word_weight: float = 0.0
    """What each known concept's weight on its own word starts at."""
    dropout: DropoutRate = 0.0
    """On the language features."""
    training: TrainingSettings = TrainingSettings()
    """For direct transfer: image and language weights together."""
    delta_frozen: TrainingSettings = TrainingSettings()
    """Delta transfer's first phase: the image weights alone."""
    delta_joint: TrainingSettings = TrainingSettings()
    """Its second phase: both."""


class TransferSettings(Settings):
    """How new words get weights from known ones."""

    method: Literal["direct", "delta"] = "direct"
    """How a source's weights are lent to a new word."""
    own_word_weight: float | None = None
    """A new concept's weight on its own word. By default, the source's on its."""
    logit_boost: float = 0.0
    """Added to the logits of new words' classifiers, which few examples leave under-confident.

    Higher finds more of them, and more that aren't there.
    """


class CaptionSearchSettings(SearchSettings):
    """The beam search."""

    new_words_once: bool = False
    """A caption may name each new concept only once."""


class ConceptSettings(Settings):
    """Which words the lexical classifier learns."""

    count: PositiveInt = 471
    """How many nouns, verbs and adjectives to mine from the captions."""
