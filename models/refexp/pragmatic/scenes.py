"""A photo's boxes and its phrases as the heads take them, the same in training and in use."""

from typing import Any

import tensorflow as tf

from deixis.models.refexp.pragmatic.settings import COLOUR_SIZE
from deixis.models.refexp.pragmatic.whitening import COMPONENTS, VIEW_COUNT, Whitening

MAX_WORDS = 24
"""The heads read no more of a phrase."""
SCENE_INPUTS = ("aspect", "looks", "colours", "affinity")
"""The parts of a scene that a listener takes besides its boxes."""


def scene_of(whitening: Whitening, features: Any, boxes: Any, size: Any) -> dict[str, Any]:
    """From features [N, F], xywh [N, 4] in pixels and the photo's (width, height)."""
    views = whitening.views(features)
    return {
        "views": views,
        "looks": whitening.looks(views),
        "colours": whitening.colours(features),
        "affinity": whitening.affinity(views),
        "boxes": boxes / tf.tile(size, [2]),
        "aspect": size[0] / size[1],
    }


def scene_spec(whitening: Whitening) -> dict[str, Any]:
    shapes = {
        "views": [None, VIEW_COUNT, whitening.width],
        "looks": [None, COMPONENTS],
        "colours": [None, COLOUR_SIZE],
        "affinity": [None, None],
        "boxes": [None, 4],
        "aspect": [],
    }
    return {name: tf.TensorSpec(shape) for name, shape in shapes.items()}


def phrase_inputs(whitening: Whitening, scene: dict[str, Any], tokens: Any, vectors: Any) -> dict[str, Any]:
    """From phrases' tokens [T, L] and their words' SigLIP vectors [T, L, D]."""
    similarities = tf.tensordot(whitening.centre_texts(vectors), scene["views"], [[2], [2]])
    return {"tokens": tokens, "codes": whitening.codes(vectors), "similarities": similarities}
