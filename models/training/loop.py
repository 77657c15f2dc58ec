"""The training loop of every model: stock `fit`, a checkpoint an epoch, and the best epoch by `val`."""

import json
import math
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.core.processor import multiplies_bfloat16
from deixis.core.progress import progress, say
from deixis.core.storage import is_outage
from deixis.models.settings import TrainingSettings
from deixis.models.training.devices import (
    clipping_together,
    gpus_have_bfloat16,
    shard_batches,
    training_devices,
    weighted,
)
from deixis.models.training.objective import Loss, Objective, make_optimizer
from deixis.models.training.precision import mixed_precision

History = list[dict[str, float]]


@dataclass(frozen=True)
class Task:
    """A model with its loss, its batches for a seed, and its figures on `val`."""

    model: keras.Layer
    loss: Loss
    batches: Callable[[int], tf.data.Dataset]
    """From a seed to one shuffled pass over the training data."""
    validate: Callable[[], dict[str, float]]
    """Named figures on `val`. The first chooses the epoch: lowest if its name ends in `loss`, else highest."""
    keeps_last: bool = False
    """Whatever the figures, where `val` is so small that it would choose by its noise."""
    is_convolutional: bool = False
    """Then mixed precision is faster on a CPU that has bfloat16 too."""


def train_task(task: Task, settings: TrainingSettings, checkpoints: Path, logs: Path) -> tuple[History, int]:
    """Leaves the model at its best epoch, and returns each epoch's figures and that epoch's number."""
    # Counted, because batches of like length leave several part-filled ones at the end of a pass.
    steps = settings.steps_per_epoch or int(task.batches(0).reduce(0, lambda count, _: count + 1))
    objective = Objective(task.model, weighted(task.loss))
    # On a GPU, Keras would have XLA compile the step anew for every shape of batch.
    objective.compile(clipping_together(make_optimizer(settings, steps * settings.epochs)), jit_compile=False)
    is_faster = gpus_have_bfloat16() if training_devices() else task.is_convolutional and multiplies_bfloat16()
    is_mixed = is_faster if settings.mixed_precision is None else settings.mixed_precision
    objective.optimizer.build(objective.trainable_variables)
    # With the optimiser's and the dropout seeds' state, a resumed run equals an uninterrupted one.
    checkpoint = _Checkpoint(checkpoints / "checkpoint.npz", [*task.model.variables, *objective.optimizer.variables])
    history, best_weights = checkpoint.restore()
    writer = tf.summary.create_file_writer(str(logs))
    for epoch in range(len(history) + 1, settings.epochs + 1):
        label = f"epoch {epoch}/{settings.epochs}"
        batches = shard_batches(task.batches(settings.seed * 10_007 + epoch).repeat().prefetch(4))
        with mixed_precision(task.model, is_mixed):
            bar = _ProgressBar(label, steps)
            fitted = objective.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0, callbacks=[bar])
        loss = float(fitted.history["loss"][0])
        if not math.isfinite(loss):
            raise DeixisError(f"The loss became {loss} in {label}. Lower the learning rate.")
        history.append({**task.validate(), "train_loss": loss})
        say(f"  {label}: " + ", ".join(f"{name} {value:.4g}" for name, value in history[-1].items()))
        with writer.as_default(step=epoch):
            for name, value in history[-1].items():
                tf.summary.scalar(name, value)
        writer.flush()
        if task.keeps_last or _best_epoch(history) == epoch:
            best_weights = task.model.get_weights()
        checkpoint.save(history, best_weights)
    writer.close()
    task.model.set_weights(best_weights)
    return history, len(history) if task.keeps_last else _best_epoch(history)


def mean_loss(loss: Loss, batches: tf.data.Dataset) -> Callable[[], dict[str, float]]:
    """A `validate` for models that are chosen by their loss on `val`."""
    traced = tf.function(lambda batch: loss(batch, False), [batches.element_spec])
    return lambda: {"val_loss": float(np.concatenate([traced(batch) for batch in batches]).mean())}


def _best_epoch(history: History) -> int:
    """Of equally good epochs, the last."""
    name = next(iter(history[0]))
    sign = -1 if name.endswith("loss") else 1
    return max((sign * figures[name], epoch) for epoch, figures in enumerate(history, start=1))[1]


class _Checkpoint:
    def __init__(self, path: Path, variables: Sequence[keras.Variable]) -> None:
        self._path = path
        self._variables = variables

    def save(self, history: History, best_weights: list[np.ndarray]) -> None:
        arrays = [variable.numpy() for variable in self._variables] + best_weights
        with atomically(self._path) as draft:
            np.savez(draft, *arrays, history=json.dumps(history))

    def restore(self) -> tuple[History, list[np.ndarray]]:
        try:
            with self._path.open("rb") as file, np.load(file) as saved:
                history = json.loads(str(saved["history"]))
                arrays = [saved[f"arr_{index}"] for index in range(len(saved) - 1)]
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            if is_outage(self._path, error):
                raise
            return [], []
        for variable, value in zip(self._variables, arrays, strict=False):
            variable.assign(value)
        say(f"  resuming after epoch {len(history)}")
        return history, arrays[len(self._variables) :]


class _ProgressBar(keras.callbacks.Callback):
    """Keras's own bar writes to stdout, which is for results."""

    def __init__(self, label: str, steps: int) -> None:
        super().__init__()
        self._bar = progress(label, total=steps, unit="step")

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._bar.update()

    def on_train_end(self, logs: Any = None) -> None:
        self._bar.close()
