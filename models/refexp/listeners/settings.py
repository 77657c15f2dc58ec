"""The recipe keys of the listeners and the speaker."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from deixis.core.settings import DropoutRate, Settings
from deixis.models.encoders.settings import Window

VIEWS: tuple[Window, ...] = (
    (0.15, 0.0, 0.7, 0.3),
    (0.2, 0.25, 0.6, 0.4),
    (0.0, 0.6, 1.0, 0.4),
    (-0.25, -0.25, 1.5, 1.5),
)
"""Pooled besides each whole box: its top, middle and bottom, where a hat, a shirt and shoes are, and its setting."""

WHITENING_FILE = "lens.safetensors"
LISTENER_FILES = ("listener.json", "listener.safetensors", "context_speaker.json", "context_speaker.safetensors")

HUES, SHADES, GREYS = 10, 2, 4
COLOUR_SIZE = (1 + len(VIEWS)) * (HUES * SHADES + GREYS)


class ListenerSettings(Settings):
    """The listeners, which pick a box for a phrase."""

    members: int = Field(default=5, ge=2)
    """Listeners trained side by side."""
    width: PositiveInt = 64
    """Of each listener."""
    rounds: NonNegativeInt = 2
    """Times that each box looks at the others."""
    dropout: DropoutRate = 0.2
    """The dropout rate."""
    word_dropout: DropoutRate = 0.1
    """How often a known word is given as an unknown one, by its text vector alone."""
    similarity_gain: NonNegativeFloat = 1.0
    """Scales the frozen similarities. With all three gains at 0, a listener is blind."""
    looks_gain: NonNegativeFloat = 0.3
    """Scales a box's principal components."""
    colour_gain: NonNegativeFloat = 0.03
    """Scales a box's colours."""
    mirror: bool = True
    """As `loss.mirror`, which is the speaker's."""


class ContextSpeakerSettings(Settings):
    """The speaker, which words a box among the photo's others."""

    width: PositiveInt = 128
    """Of the LSTM."""
    dropout: DropoutRate = 0.3
    """The dropout rate."""
    looks_gain: NonNegativeFloat = 0.3
    """Scales a box's principal components."""


class ChoiceSettings(Settings):
    """How `describe` chooses among the speaker's phrases, where the data had no classes to name things by."""

    beam_width: PositiveInt = 8
    """How many phrases the speaker offers."""
    max_words: PositiveInt = 8
    """In a phrase."""
    enough_clarity: float = Field(default=0.9, gt=0, le=1)
    """A phrase gains nothing by being clearer than this."""
    clarity_weight: NonNegativeFloat = 4.0
    """A phrase is worth its log-probability, plus this times its log clarity."""
    word_cost: float = 0.0
    """Taken off that for each word."""
