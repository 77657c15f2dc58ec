"""The recipe keys of grounding."""

from pydantic import Field, NonNegativeInt, PositiveFloat

from deixis.core.settings import Settings, Share
from deixis.models.detectors.settings import OpenDetectorSettings
from deixis.models.refexp.listeners.settings import ChoiceSettings


class CropSettings(Settings):
    """When a box gets a pass of its own through the encoder."""

    max_boxes: int = Field(default=3, ge=2)
    """The most boxes that are cropped to choose between. Looks are judged on the crops of up to 16."""
    min_score: Share = 0.05
    """Only boxes that score this much are cropped."""


class FusionSettings(Settings):
    """How the listeners and the program are weighed together."""

    absent_share: float = Field(default=0.2, gt=0, lt=1)
    """`match` is calibrated for this share of phrases naming something that isn't there."""
    margin: PositiveFloat = 0.7
    """A box is a rival of the best if its log score is within this. It is at most 0.2 for an order or details."""


class CompositionSettings(Settings):
    """Reading a phrase as a program over nouns and relations."""

    open_detector: OpenDetectorSettings | None = OpenDetectorSettings()
    """Looks for the nouns that the detector has no box for.

    With `null`, or with `detector: null`, no boxes are added and the model is smaller.
    """
    boxes_per_noun: int = Field(default=8, ge=1, le=64)
    """The most boxes that it adds for one noun."""
    made_phrases: NonNegativeInt = 16
    """How many phrases are made from each `val` photo's boxes, to fit the weights on beside people's."""


class GroundingSettings(Settings):
    """Those of a recipe's keys that shape a `Grounder`'s answers."""

    margin: PositiveFloat = 0.7
    crops: CropSettings | None = None
    choice: ChoiceSettings = ChoiceSettings()
    boxes_per_noun: NonNegativeInt = 0
    """0 without an open detector."""


class FitSettings(Settings):
    """Those that shape how its weights are fitted."""

    made_phrases: NonNegativeInt
    absent_share: float
