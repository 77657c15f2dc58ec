"""Settings that every trained model shares."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from deixis.core.settings import Settings, Share


class TrainingSettings(Settings):
    epochs: PositiveInt = 8
    steps_per_epoch: PositiveInt | None = None
    """Steps between checkpoints and scores on `val`. By default, one pass over the data."""
    batch_size: PositiveInt = 64
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 2e-3
    halve_every: PositiveInt | None = None
    """Steps between halvings of the learning rate. By default it follows a cosine to zero."""
    momentum: Share = 0.0
    """For `sgd`."""
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat = 10.0
    seed: NonNegativeInt = 0
    mixed_precision: bool | None = None
    """Multiply in bfloat16. By default, only on GPUs that are faster for it."""


class SearchSettings(Settings):
    beam_width: PositiveInt = 3
    max_words: PositiveInt = 20
