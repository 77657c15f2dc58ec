"""Checks a GPU's training losses against the CPU's, and times a step of each model at the papers' sizes.

It runs on the backend that KERAS_BACKEND names, tensorflow or jax. Without a GPU it measures the CPU alone.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np

from deixis.core.progress import progress
from deixis.core.startup import silence_libraries
from deixis.evaluation.tables import Table

TOLERANCES = {"float32": 1e-3, "mixed": 3e-2}
"""Of each step's loss, as a share of the CPU's first."""
WARM_UP_STEPS = 2
_ONLY_THE_CPU = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}


def has_gpu() -> bool:
    import keras

    return any(name.startswith(("gpu", "cuda")) for name in keras.distribution.list_devices())


def measure(sizes: str, steps: int, precision: str) -> dict[str, Any]:
    """On the backend's default device: each model's losses, and its median seconds a step."""
    import keras
    from training_steps import SIZES, Steps

    from deixis.models.settings import TrainingSettings
    from deixis.models.training.objective import Objective, make_optimizer
    from deixis.models.training.precision import mixed_precision

    def fit(name: str) -> dict[str, Any]:
        model, loss, batch = Steps(SIZES[sizes]).build(name)
        objective, losses, ends = Objective(model, loss), [], []
        optimizer = make_optimizer(TrainingSettings(optimizer="sgd", learning_rate=0.01), steps)
        objective.compile(optimizer, jit_compile=keras.backend.backend() == "jax")

        class Watch(keras.callbacks.Callback):
            def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
                losses.append(float(logs["loss"]) * (batch + 1) - sum(losses))  # Keras gives the mean so far.
                ends.append(time.perf_counter())

        with mixed_precision(model, precision == "mixed"):
            batches = ((batch,) for _ in range(steps + 8))  # Keras looks ahead.
            objective.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0, callbacks=[Watch()])
        return {"losses": losses, "seconds": statistics.median(np.diff(ends[WARM_UP_STEPS - 1 :]))}

    models = {name: fit(name) for name in progress(precision, Steps.NAMES, unit="model")}
    return {"backend": keras.backend.backend(), "has_gpu": has_gpu(), "models": models}


def in_new_process(options: argparse.Namespace, precision: str, environment: dict[str, str]) -> dict[str, Any]:
    """A backend chooses its devices once."""
    command = [sys.executable, __file__, f"--sizes={options.sizes}", f"--steps={options.steps}", f"--only={precision}"]
    return json.loads(subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout)


def departure(losses: list[float], reference: list[float]) -> float:
    return float(np.abs(np.subtract(losses, reference)).max() / reference[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", choices=("paper", "tiny"), default="paper")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--only", choices=TOLERANCES, help="print one precision's figures as JSON")
    options = parser.parse_args()
    silence_libraries()
    if options.only:
        print(json.dumps(measure(options.sizes, options.steps, options.only)))
        return 0

    first = in_new_process(options, "float32", {})
    cpu = in_new_process(options, "float32", _ONLY_THE_CPU) if first["has_gpu"] else first
    gpu = {"float32": first, "mixed": in_new_process(options, "mixed", {})} if first["has_gpu"] else {}
    rows, faults = [], []
    for name, reference in cpu["models"].items():
        rows.append([name, f"{1000 * reference['seconds']:.1f}"])
        for precision, figures in gpu.items():
            found = figures["models"][name]
            gap = departure(found["losses"], reference["losses"])
            rows[-1] += [f"{1000 * found['seconds']:.1f}", f"{gap:.1e}"]
            if not gap <= TOLERANCES[precision]:
                faults.append(f"{name} in {precision}")
    header = ["model", "CPU, ms", *(part for each in gpu for part in (f"GPU {each}, ms", "loss differs by"))]
    note = "" if gpu else "No GPU was found, so no loss was checked."
    print(Table(f"A training step on {cpu['backend']}", header, rows, note))
    if faults:
        print(f"\nThe GPU's losses are not the CPU's: {', '.join(faults)}.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
