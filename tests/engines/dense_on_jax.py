"""Prints the dense head's loss at each epoch on one batch, with TensorFlow made impossible to import."""

import json
import sys
from functools import partial

import numpy as np


def main():
    sys.modules["tensorflow"] = None
    from deixis.models.detectors.dense.head import DenseHead
    from deixis.models.detectors.dense.losses import detection_loss
    from deixis.models.detectors.dense.views import PIXEL_CHANNELS
    from deixis.models.settings import TrainingSettings
    from deixis.models.training.objective import Objective, make_optimizer

    batch = {
        "features": np.random.default_rng(0).integers(-40, 40, (2, 8, 8, 16 + PIXEL_CHANNELS), np.int8),
        "boxes": np.array([[[1, 1, 3, 2]], [[4, 3, 2, 4]]], np.float32),
        "class_ids": np.array([[0], [1]], np.int32),
    }
    head = DenseHead(16, [0, 1])
    objective = Objective(head, partial(detection_loss, head))
    objective.compile(make_optimizer(TrainingSettings(), 60), jit_compile=True)
    history = objective.fit(((batch,) for _ in range(99)), epochs=6, steps_per_epoch=10, shuffle=False, verbose=0)
    print(json.dumps(history.history["loss"]))


if __name__ == "__main__":
    main()
