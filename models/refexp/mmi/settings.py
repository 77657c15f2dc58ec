"""The speaker's recipe keys."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from deixis.core.settings import DropoutRate, Settings, Share

Prior = Literal["uniform", "confidence"]
"""p(R|I) of equation 1 among detected boxes."""


class SpeakerSettings(Settings):
    embedding_size: PositiveInt = 256
    hidden_size: PositiveInt = 256
    dropout: DropoutRate = 0.5
    """On the word embeddings and the LSTM's output."""
    region_dropout: DropoutRate = 0.0
    standardise: bool = False
    """Give each feature and location number zero mean and unit variance over the training boxes."""
    photo_gain: NonNegativeFloat = 1.0
    region_gain: NonNegativeFloat = 1.0
    location_gain: NonNegativeFloat = 1.0
    """These scale the visual vector's three parts. Unscaled, a thousand features drown five location numbers."""


class LossSettings(Settings):
    name: Literal["ml", "max_margin", "softmax"] = "max_margin"
    negatives: Literal["easy_true", "hard_true", "hard_detected"] = "hard_true"
    hard_share: Share = 1.0
    """How often hard negatives are held to the target's class."""
    softmax_negatives: PositiveInt = 5
    margin: NonNegativeFloat = 1.0
    weight: NonNegativeFloat = 1.0
    average_tokens: bool = False
    """Use a sentence's mean log-probability per token where the equations have the sum."""
    mirror: bool = False
    """Half the time, mirror the boxes' locations and swap the words for left and right."""

    @property
    def negative_count(self) -> int:
        return {"ml": 0, "max_margin": 1, "softmax": self.softmax_negatives}[self.name]

    @property
    def needs_detections(self) -> bool:
        return self.name != "ml" and self.negatives == "hard_detected"
