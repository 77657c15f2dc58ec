"""The recipe keys of composition."""

from pydantic import Field, NonNegativeInt

from deixis.core.settings import Settings
from deixis.models.detectors.settings import OpenDetectorSettings


class CompositionSettings(Settings):
    open_detector: OpenDetectorSettings | None = OpenDetectorSettings()
    """Looks for the nouns that the detector has no box for.

    With `null`, or with `detector: null`, no boxes are added and the model is 613 MB smaller.
    """
    boxes_per_noun: int = Field(default=8, ge=1, le=64)
    """The most boxes that it adds for one noun."""
    made_phrases: NonNegativeInt = 16
    """How many phrases are made from each `val` photo's boxes, to fit the weights on beside people's."""
