"""Training on a machine's GPUs. Several share each batch, and make the update that one would."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
import tensorflow as tf

from deixis.core.gpus import idle_gpu_warning
from deixis.core.progress import say
from deixis.models.training.objective import Loss

_BFLOAT16_FROM = (8, 0)
"""The compute capability of Ampere, the first GPUs that multiply in it."""


def training_devices() -> list[str]:
    """TensorFlow's names for the visible GPUs."""
    return [device.name for device in tf.config.list_logical_devices("GPU")]


def on_all_devices() -> AbstractContextManager[Any]:
    """A model must be both built and trained inside it."""
    devices = training_devices()
    say(f"  training on {', '.join(devices) or 'the CPU'}")
    if not devices and (warning := idle_gpu_warning()):
        say(f"  Warning: {warning}")
    return _mirrored(*devices).scope() if len(devices) > 1 else nullcontext()


@functools.cache
def _mirrored(*devices: str) -> Any:
    """One for the process: a second would number its collective ops anew, and they would clash with the first's."""
    return tf.distribute.MirroredStrategy(list(devices))


def gpus_have_bfloat16() -> bool:
    """Whether there are GPUs, and all multiply in bfloat16."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return min((each.get("compute_capability", (0, 0)) for each in details), default=(0, 0)) >= _BFLOAT16_FROM


def shard_batches(batches: tf.data.Dataset) -> Any:
    """Each batch as equal parts, one for each device, for a loss from `weighted`.

    tf.distribute's own rebatching would join batches of unlike lengths, and give a device no rows of a small one.
    """
    if not tf.distribute.has_strategy():
        return batches
    strategy = tf.distribute.get_strategy()
    count = strategy.num_replicas_in_sync

    def parts(batch: Any) -> tf.data.Dataset:
        size = tf.shape(tf.nest.flatten(batch)[0])[0]
        rows = tf.reshape(tf.range(count * ((size + count - 1) // count)), [count, -1])
        # Devices sum their means. The rows that fill the last part count for nothing.
        weights = tf.cast(rows < size, tf.float32) * tf.cast(tf.shape(rows)[1] / size, tf.float32)
        gathered = tf.nest.map_structure(lambda each: tf.gather(each, rows % size), batch)
        return tf.data.Dataset.from_tensor_slices({"part": gathered, "weights": weights})

    return strategy.distribute_datasets_from_function(lambda _: batches.flat_map(parts))


def weighted(loss: Loss) -> Loss:
    """The same loss for a part from `shard_batches`, whose filling rows count for nothing."""
    if not tf.distribute.has_strategy():
        return loss
    return lambda shared, training: loss(shared["part"], training) * shared["weights"]


def clipping_together(optimizer: keras.optimizers.Optimizer) -> keras.optimizers.Optimizer:
    """Keras clips each device's gradient before it sums them. Given equal shares of the sum, that clips the sum."""
    if not tf.distribute.has_strategy():
        return optimizer

    class Together(type(optimizer)):  # type: ignore[misc]
        def apply_gradients(self, pairs: Any) -> Any:
            gradients, variables = zip(*(pair for pair in pairs if pair[0] is not None), strict=True)
            shares = tf.distribute.get_replica_context().all_reduce("MEAN", list(map(tf.convert_to_tensor, gradients)))
            return super().apply_gradients(zip(shares, variables, strict=True))

    share = optimizer.global_clipnorm / tf.distribute.get_strategy().num_replicas_in_sync
    return Together.from_config(optimizer.get_config() | {"global_clipnorm": share})
