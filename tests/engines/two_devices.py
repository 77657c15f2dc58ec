"""Prints each model's losses and change of weights on one logical CPU device and on two, then runs a command on two."""

import json
import sys
import tempfile
from pathlib import Path

import deixis  # noqa: F401  isort: skip
import numpy as np
import tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def trained(name):
    from benchmarks.training_steps import SIZES, Steps
    from deixis.models.settings import TrainingSettings
    from deixis.models.training.loop import Task, train_task

    with devices.on_all_devices(), tempfile.TemporaryDirectory() as folder:
        model, loss, batch = Steps(SIZES["tiny"]).build(name)
        before = np.concatenate([weight.ravel() for weight in model.get_weights()])
        # Five rows split unevenly, and one row leaves a device none.
        batches = tf.data.Dataset.from_tensor_slices(batch).repeat().take(6).batch(5)
        # On one device Keras takes an embedding's norm before summing repeated words, so only the other is clipped.
        clip_norm = 0.1 if name == "classifier" else 1e6
        settings = TrainingSettings(epochs=2, optimizer="sgd", learning_rate=0.02, momentum=0.5, clip_norm=clip_norm)
        # The training loss is no measure here: Keras averages it by rows, those that fill a device's part included.
        whole = tf.nest.map_structure(tf.constant, batch)
        task = Task(model, loss, lambda _: batches, lambda: {"val_loss": float(np.mean(loss(whole, False)))})
        history, _ = train_task(task, settings, Path(folder), Path(folder))
        change = np.concatenate([weight.ravel() for weight in model.get_weights()]) - before
        copies = len(tf.distribute.get_strategy().experimental_local_results(model.trainable_weights[0].value))
    return {"copies": copies, "losses": [each["val_loss"] for each in history], "change": change.tolist()}


if __name__ == "__main__":
    from deixis import cli
    from deixis.models.training import devices

    one = {name: trained(name) for name in sys.argv[2:]} if sys.argv[1] == "steps" else None
    devices.training_devices = lambda: ["CPU:0", "CPU:1"]
    if one is None:
        sys.exit(cli.main())
    print(json.dumps({name: [figures, trained(name)] for name, figures in one.items()}))
