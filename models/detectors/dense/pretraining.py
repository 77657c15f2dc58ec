"""The head that comes with the package, which has learnt on COCO where objects begin and end.

`deploy/pretrain_detector.py` makes it. It knows no classes.
"""

from pathlib import Path

import keras
import numpy as np

from deixis.models.detectors.dense.head import DenseHead
from deixis.models.detectors.dense.views import PIXEL_CHANNELS
from deixis.models.detectors.dense.whitening import STEM_SCALE, Whitener
from deixis.models.weights import load_weights, read_arrays

SHIPPED_HEAD = Path(__file__).with_name("trained") / "head.safetensors"
WHITENER_FOR_BASE = SHIPPED_HEAD.with_name("whitener_for_base.safetensors")
"""From DINOv2-base's features, it gives nearly what the head's own whitener does from DINOv2-small's."""


def shipped_weights(head: DenseHead) -> dict[str, keras.Variable]:
    """Those that are the same whatever the classes."""
    return {name: weight for name, weight in head.named_weights().items() if not name.startswith("classes.")}


def load_shipped(whitener: Whitener, head: DenseHead) -> bool:
    """Into a head of one tier. False, with nothing loaded, if the backbone has the width of neither DINOv2."""
    for file in (SHIPPED_HEAD, WHITENER_FOR_BASE):
        if read_arrays(file, "whitener.kernel")[0].shape == tuple(whitener.kernel.shape):
            load_weights(whitener.named_weights(), file)
            load_weights(shipped_weights(head), SHIPPED_HEAD)
            return True
    return False


def start_pretrained(whitener: Whitener, head: DenseHead, cells: np.ndarray, depth: float) -> None:
    """Starts `head` from the shipped one, unless the backbone has another width.

    `cells` [N, channels] are the sample that `whitener` was fitted on, from that `depth` of the backbone.
    """
    own = cells[:, :-PIXEL_CHANNELS]
    whole = np.pad(own, [(0, 0), (0, round(own.shape[1] / depth) - own.shape[1])])
    old_whitener, old_head = Whitener(whole.shape[1] + PIXEL_CHANNELS), DenseHead(whitener.components, [0])
    if not load_shipped(old_whitener, old_head):
        return
    head.start_from(old_head, [0] * head.tier_count)
    # The shipped stem reads COCO's principal components. Least squares finds the one that gives the same from these.
    old, new = (np.asarray(each) * STEM_SCALE for each in (old_whitener.project(whole), whitener.project(own)))
    wanted = old @ old_head.stem.kernel.numpy()[0, 0]
    ridge = 1e-3 * len(new) * np.eye(whitener.components)
    head.stem.kernel.assign(np.linalg.solve(new.T @ new + ridge, new.T @ wanted)[None, None])
    if depth == 1:  # Otherwise the mean is mostly that of the zeros that stand in for the later blocks.
        head.stem.bias.assign_add(wanted.mean(0))
