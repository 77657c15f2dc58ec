"""The constrained captioner's recipe keys."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from deixis.core.settings import DropoutRate, Settings, Share
from deixis.models.encoders.settings import Window
from deixis.models.settings import SearchSettings, TrainingSettings

WINDOWS: tuple[Window, ...] = tuple(
    (x * (1 - size) / (count - 1), y * (1 - size) / (count - 1), size, size)
    for size, count in ((1 / 2, 3), (2 / 7, 4))
    for y in range(count)
    for x in range(count)
)
"""Where the tagger looks for small objects. Stored taggers depend on these."""
CAPTIONER_FILES = ("captioner.json", "decoder.safetensors", "grammar.json", "tagger.safetensors")
"""Those of the default captioner's files that a model of the user's classes keeps, to caption with."""


class TaggerSettings(Settings):
    """The classifier that says which concepts a photo shows."""

    ridge: PositiveFloat = 2.0
    """The penalty on what is learnt from labelled photos. Larger leaves more to the encoder's own similarity."""


class DecoderSettings(Settings):
    """The network that writes captions, and its training."""

    width: PositiveInt = 256
    """Of the word embeddings, and of the LSTM."""
    dropout: DropoutRate = 0.1
    """The dropout rate."""
    max_words: PositiveInt = 16
    """Longer unpaired sentences are passed over."""
    paired_share: Annotated[float, Field(gt=0, le=1)] = 0.3
    """The share of batches that are real pairs. The rest are unpaired sentences with borrowed photos."""
    paired_passes: PositiveFloat = 4
    """With `training.steps_per_epoch`, the share is lowered so that a caption is seen about this often at most."""
    training: TrainingSettings = TrainingSettings()
    """With far more data, train for longer."""


class ConstrainedSearchSettings(SearchSettings):
    """The beam search, and when it must say a new word."""

    min_chance: Share = 0.45
    """A new word must be said if the tagger gives it more than this chance, and otherwise may not be.

    Lower finds more new words, and more that aren't there.
    """
    max_new_words: Annotated[int, Field(ge=1, le=4)] = 2
    """In one caption. Each doubles the number of beams."""
