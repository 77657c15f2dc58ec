"""The speaker's recipe keys."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from deixis.core.settings import DropoutRate, Settings, Share

Prior = Literal["uniform", "confidence"]
"""p(R|I) of equation 1 among detected boxes."""


class SpeakerSettings(Settings):
    """The speaker of Mao et al."""

    embedding_size: PositiveInt = 256
    """Of the words."""
    hidden_size: PositiveInt = 256
    """Of the LSTM."""
    dropout: DropoutRate = 0.5
    """On the word embeddings and the LSTM's output."""
    region_dropout: DropoutRate = 0.0
    """On the region's features."""
    standardise: bool = False
    """Give each feature and location number zero mean and unit variance over the training boxes."""
    photo_gain: NonNegativeFloat = 1.0
    """Scales the photo's features. With more data, bring all three gains nearer to 1."""
    region_gain: NonNegativeFloat = 1.0
    """Scales the region's features. Unscaled, a thousand features drown five location numbers.

    VGG-16's last layer grows under Adam, and then needs about 0.002 here, and a tenth of that for the photo.
    """
    location_gain: NonNegativeFloat = 1.0
    """Scales the location numbers."""


class LossSettings(Settings):
    """The speaker's. Equations are those of Mao et al."""

    name: Literal["ml", "max_margin", "softmax"] = "max_margin"
    """`ml` is equation 2, `softmax` equation 3 and `max_margin` equation 6."""
    negatives: Literal["easy_true", "hard_true", "hard_detected"] = "hard_true"
    """Any true box, true boxes of the target's class, or detected ones (`method: paper` only).

    With `hard_detected` the detector sees every training photo; otherwise only `val`, `test` and photos with one box.
    """
    hard_share: Share = 1.0
    """How often hard negatives are held to the target's class."""
    softmax_negatives: PositiveInt = 5
    """How many negatives equation 3 has."""
    margin: NonNegativeFloat = 1.0
    """M of equation 6."""
    weight: NonNegativeFloat = 1.0
    """λ of equation 6."""
    average_tokens: bool = False
    """Use a sentence's mean log-probability per token where the equations have the sum."""
    mirror: bool = False
    """Half the time, mirror the boxes' locations and swap the English words for left and right.

    Turn it off for other languages.
    """

    @property
    def negative_count(self) -> int:
        return {"ml": 0, "max_margin": 1, "softmax": self.softmax_negatives}[self.name]

    @property
    def needs_detections(self) -> bool:
        return self.name != "ml" and self.negatives == "hard_detected"
