"""What stock `fit` is given, on any of Keras's backends."""

from collections.abc import Callable
from typing import Any

import keras

from deixis.models.settings import TrainingSettings

Loss = Callable[[Any, bool], Any]
"""From a batch, and whether dropout applies, to each example's loss."""


class Objective(keras.Model):
    """Lets stock `fit` minimise any function of a model and a batch."""

    def __init__(self, model: keras.Layer, loss: Loss) -> None:
        super().__init__()
        self.model = model
        self._example_loss = loss
        self.built = True

    def call(self, batch: Any, training: bool = False) -> Any:
        return self._example_loss(batch, training)

    def compute_loss(self, x: Any = None, y: Any = None, y_pred: Any = None, *_: Any, **__: Any) -> Any:
        return keras.ops.mean(y_pred)

    def _maybe_symbolic_build(self, *_: Any, **__: Any) -> None:
        """All is built. On several devices Keras would average their first batches to do it, which fails for masks."""


def make_optimizer(settings: TrainingSettings, total_steps: int) -> keras.optimizers.Optimizer:
    """SGD or AdamW with clipping, whose rate halves by steps or follows a cosine over `total_steps`."""
    schedules = keras.optimizers.schedules
    if settings.halve_every:
        rate = schedules.ExponentialDecay(settings.learning_rate, settings.halve_every, 0.5, staircase=True)
    else:
        rate = schedules.CosineDecay(settings.learning_rate, total_steps)
    if settings.optimizer == "sgd":
        decay = settings.weight_decay or None
        return keras.optimizers.SGD(rate, settings.momentum, weight_decay=decay, global_clipnorm=settings.clip_norm)
    return keras.optimizers.AdamW(rate, settings.weight_decay, global_clipnorm=settings.clip_norm)
