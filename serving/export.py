"""Writes a graph as a SavedModel with its warm-up requests."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from PIL import Image

from deixis.serving.compaction import compact
from deixis.serving.session import DEFAULT_SIGNATURE
from deixis.serving.warmup import write_warmup


class Graph(Protocol):
    layers: list[Any]
    tables: list[Any]

    def signatures(self) -> dict[str, Any]: ...


def export(graph: Graph, folder: Path) -> None:
    # Saving bare variables, not layers, keeps Keras's object graph out of the model and its load time.
    root = tf.Module()
    root.weights = [weight.value for layer in graph.layers for weight in layer.weights]
    root.tables = list(graph.tables)
    with _leaving_optimisation_to_the_session():
        signatures = graph.signatures()
        signatures[DEFAULT_SIGNATURE] = next(iter(signatures.values()))
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(root, str(folder), signatures, options)
    compact(folder)
    samples = _sample_inputs()
    requests = [
        (name, {spec.name: samples[spec.name] for spec in function.structured_input_signature[0]})
        for name, function in signatures.items()
    ]
    write_warmup(folder, requests)


@contextmanager
def _leaving_optimisation_to_the_session() -> Iterator[None]:
    """A saved call keeps the optimiser's settings. A session that optimises inlines it, and one that doesn't obeys."""
    was_off = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": was_off})


def _sample_inputs() -> dict[str, np.ndarray]:
    """A value for every input that a signature can have."""
    encoded = io.BytesIO()
    Image.effect_mandelbrot((640, 480), (-2, -1.2, 1, 1.2), 64).convert("RGB").save(encoded, "JPEG")
    return {
        "image_bytes": np.array([encoded.getvalue()], object),
        "texts": np.array([[b"the one on the left"]], object),
        "boxes": np.array([[[40, 60, 240, 360], [300, 100, 280, 280]]], np.float32),
        "num_boxes": np.array([2], np.int32),
        "num_targets": np.array([1], np.int32),
        "frames_bytes": np.array([[encoded.getvalue()] * 2], object),
        "num_frames": np.array([2], np.int32),
    }
