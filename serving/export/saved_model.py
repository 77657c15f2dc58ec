"""Writes a graph as a compact SavedModel with its warm-up requests."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from more_itertools import unique_everseen
from PIL import Image

from deixis.models.checkpoint import PretrainedLayer
from deixis.models.graph_functions import unoptimised
from deixis.serving.runtime import protos
from deixis.serving.runtime.bundle import ALIGNMENT
from deixis.serving.runtime.session import DEFAULT_SIGNATURE
from deixis.serving.runtime.warmup import write_warmup


class Graph(Protocol):
    """What can be exported: traced signatures, and the layers and tables that they use."""

    layers: list[Any]
    tables: list[Any]

    def signatures(self) -> dict[str, Any]: ...


class ShardByNetwork(tf.train.experimental.ShardingCallback):
    """A checkpoint file for each `PretrainedLayer` among `layers`, after one for all the other tensors.

    A network's file then has the same bytes in every export, so versions can share it: see `versions.publish`.
    """

    description = "A shard for each pretrained network."

    def __init__(self, layers: Sequence[Any]) -> None:
        networks = (layer for layer in layers if isinstance(layer, PretrainedLayer))
        self._shard_of = {id(each.value): number for number, layer in enumerate(networks, 1) for each in layer.weights}

    def __call__(self, tensors: Sequence[Any]) -> list[dict[str, Any]]:
        shards: dict[int, dict[str, Any]] = {}
        for each in tensors:
            shard = shards.setdefault(self._shard_of.get(id(each.trackable), 0), {})
            shard[each.checkpoint_key] = {each.slice_spec: each.tensor}
        return [shards[number] for number in sorted(shards)]


def write_saved_model(graph: Graph, folder: Path) -> None:
    """Traces the graph's signatures and writes them, with its weights and tables, into `folder`."""
    # Saving bare variables, not layers, keeps Keras's object graph out of the model and its load time.
    root = tf.Module()
    weights = [weight.value for layer in unique_everseen(graph.layers, id) for weight in layer.weights]
    # They are stored in this order with no gaps, and only an aligned one can be used where it lies in the file.
    root.weights = sorted(weights, key=lambda each: bool(each.shape.num_elements() * each.dtype.size % ALIGNMENT))
    root.tables = list(graph.tables)
    # A saved call keeps the optimiser's settings. A session that optimises inlines it, and one that doesn't obeys.
    with unoptimised():
        signatures = graph.signatures()
        signatures[DEFAULT_SIGNATURE] = next(iter(signatures.values()))
        options = tf.saved_model.SaveOptions(
            experimental_custom_gradients=False, experimental_sharding_callback=ShardByNetwork(graph.layers)
        )
        tf.saved_model.save(root, str(folder), signatures, options)
    compact(folder, default=next(iter(signatures)))
    samples = _sample_inputs()
    requests = [
        (name, {spec.name: samples[spec.name] for spec in function.structured_input_signature[0]})
        for name, function in signatures.items()
    ]
    write_warmup(folder, requests)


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
        "nouns": np.array([[b"spiral", b""]], object),
        "frames_bytes": np.array([[encoded.getvalue()] * 2], object),
        "kept": np.array([[b"", b""]], object),
        "num_frames": np.array([2], np.int32),
    }


_PURE = frozenset({"Const", "Shape", "StridedSlice", "Pack", "Prod", "GatherV2", "ConcatV2", "Cast", "Mul", "Range"})
"""Ops that tracing repeats, and whose result depends on their inputs and attributes alone."""


def compact(folder: Path, default: str | None = None) -> None:
    """Takes repeated and unused nodes out of a SavedModel's functions.

    Tracing writes three constants for every size that it reads from a shape. A session handles each node many times
    before its first answer, so they decide how soon a model starts. The default signature gets the very tensors of
    the one named `default`, so that a server optimises them once.
    """
    file = folder / "saved_model.pb"
    model = protos.SavedModel.FromString(file.read_bytes())
    for function in model.meta_graphs[0].graph_def.library.function:
        _eliminate_common_subexpressions(function)
        _drop_unused(function)
    if default:
        definitions = model.meta_graphs[0].signature_def
        definitions[DEFAULT_SIGNATURE].CopyFrom(definitions[default])
    file.write_bytes(model.SerializeToString(deterministic=True))
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # It is optional, and describes the graph as it was.


def _eliminate_common_subexpressions(function: Any) -> None:
    """Nodes come after their inputs, so one pass also finds those that only become twins by it."""
    first_like: dict[Any, str] = {}
    renamed: dict[str, str] = {}
    for node in function.node_def:
        node.input[:] = [_redirected(source, renamed) for source in node.input]
        if node.op in _PURE:
            attributes = sorted((key, node.attr[key].SerializeToString(deterministic=True)) for key in node.attr)
            renamed[node.name] = first_like.setdefault((node.op, node.device, *node.input, *attributes), node.name)


def _drop_unused(function: Any) -> None:
    used = {*map(_node_of, function.ret.values()), *function.control_ret.values()}
    for index, node in reversed(list(enumerate(function.node_def))):
        if node.op in _PURE and node.name not in used:
            del function.node_def[index]
        else:
            used.update(map(_node_of, node.input))
            if "_class" in node.attr:  # The nodes whose device it shares.
                used.update(name.decode().removeprefix("loc:@") for name in node.attr["_class"].list.s)


def _redirected(source: str, renamed: dict[str, str]) -> str:
    node = _node_of(source)
    return source.replace(node, renamed.get(node, node), 1)


def _node_of(source: str) -> str:
    """From `node:output:index`, or `^node` for a control input."""
    return source.removeprefix("^").partition(":")[0]
