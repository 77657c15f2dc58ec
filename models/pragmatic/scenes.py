"""A photo's boxes and its phrases as the heads take them, the same in training and in use."""

from typing import Any

import tensorflow as tf

from deixis.models.pragmatic.lens import COMPONENTS, VIEW_COUNT, Lens
from deixis.models.pragmatic.settings import COLOUR_SIZE

MAX_WORDS = 24
"""The heads read no more of a phrase."""
HEARD_AS_THEY_ARE = ("aspect", "looks", "colours", "likeness")
"""The parts of a scene that a listener takes besides its boxes."""


def scene_of(lens: Lens, features: Any, boxes: Any, size: Any) -> dict[str, Any]:
    """From features [N, F], xywh [N, 4] in pixels and the photo's (width, height)."""
    views = lens.views(features)
    return {
        "views": views,
        "looks": lens.looks(views),
        "colours": lens.colours(features),
        "likeness": lens.likeness(views),
        "boxes": boxes / tf.tile(size, [2]),
        "aspect": size[0] / size[1],
    }


def scene_spec(lens: Lens) -> dict[str, Any]:
    shapes = {
        "views": [None, VIEW_COUNT, lens.width],
        "looks": [None, COMPONENTS],
        "colours": [None, COLOUR_SIZE],
        "likeness": [None, None],
        "boxes": [None, 4],
        "aspect": [],
    }
    return {name: tf.TensorSpec(shape) for name, shape in shapes.items()}


def phrase_inputs(lens: Lens, scene: dict[str, Any], tokens: Any, vectors: Any) -> dict[str, Any]:
    """From phrases' tokens [T, L] and their words' SigLIP vectors [T, L, D]."""
    similarities = tf.tensordot(lens.meanings(vectors), scene["views"], [[2], [2]])
    return {"tokens": tokens, "codes": lens.codes(vectors), "similarities": similarities}
