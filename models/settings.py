"""Settings that every trained model shares."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from deixis.core.settings import Settings, Share


class TrainingSettings(Settings):
    """The schedule and optimiser of one network."""

    epochs: PositiveInt = 8
    """Each ends with a checkpoint and a score on `val`. The best is kept."""
    steps_per_epoch: PositiveInt | None = None
    """Fixes the length of training, whatever the data's size. By default, one pass over the data."""
    batch_size: PositiveInt = 64
    """Examples in a step, over all devices."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The update rule."""
    learning_rate: PositiveFloat = 2e-3
    """At the start."""
    halve_every: PositiveInt | None = None
    """Steps between halvings of the learning rate. By default it follows a cosine to zero."""
    momentum: Share = 0.0
    """For `sgd`."""
    weight_decay: NonNegativeFloat = 0.0
    """The optimiser's."""
    clip_norm: PositiveFloat = 10.0
    """The largest norm of a step's gradients."""
    seed: NonNegativeInt = 0
    """On a CPU, the same seed gives the same scores."""
    mixed_precision: bool | None = None
    """Multiply in bfloat16. By default, only on GPUs that are faster for it."""


class SearchSettings(Settings):
    """The beam search that words a phrase."""

    beam_width: PositiveInt = 3
    """Sentences that beam search keeps."""
    max_words: PositiveInt = 20
    """In a sentence."""
