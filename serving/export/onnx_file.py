"""A trained detector as one ONNX file, converted by tf2onnx from the same code that a SavedModel traces."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx

from deixis.core.files import atomically
from deixis.models.detectors.dense.choice import CONFIDENT
from deixis.models.detectors.dense.labelling import ClassDetector
from deixis.models.encoders.transformer import blocks_run_by
from deixis.preprocessing.chunks import unchunked
from deixis.preprocessing.cropping import PHOTO, whole_box
from deixis.serving.export.onnx_blocks import MARKER, OnnxBlocks

OPSET = 18
"""The first that can resize with antialiasing."""
_ML = "ai.onnx.ml"
_CUBIC = {"mode": "cubic", "cubic_coeff_a": -0.5}


def write_onnx(detector: ClassDetector, file: Path, licences: dict[str, str]) -> None:
    """From `pixels`, RGB uint8 [H, W, 3], to xywh `boxes` [N, 4], `class_ids` [N] and `confidences` [N], best first."""

    def detect(pixels: Any) -> dict[str, Any]:
        found = detector.detect(detector.encode(pixels) | {"photo": pixels}, whole_box(pixels)[0, 2:])
        class_ids = tf.argmax(found.class_probs, axis=1)
        return {"boxes": found.boxes, "class_ids": class_ids, "confidences": found.confidences}

    _ = detector.layers  # They are built outside the trace.
    # Eight bits would cost SigLIP, which takes the closer look, too much of its accuracy.
    blocks = OnnxBlocks(in_eight_bits=[detector.encoder.backbone.encoder])
    handlers: Any = {
        MARKER: blocks.write,
        "ScaleAndTranslate": _scale_and_translate,
        "ResizeArea": _resize_area,
        "Equal": _equal,
    }
    # It prints a traceback for each optimisation that it has to pass over, which harms nothing.
    logging.getLogger("tf2onnx.optimizer").setLevel(logging.ERROR)
    with unchunked(), blocks_run_by(blocks.mark):
        model, _ = tf2onnx.convert.from_function(
            tf.function(detect, autograph=False),
            [tf.TensorSpec.from_spec(PHOTO, "pixels")],
            opset=OPSET,
            extra_opset=[onnx.helper.make_opsetid(_ML, 2)],
            custom_rewriter=[_with_matrices_ranked],
            custom_op_handlers={op: (handler, []) for op, handler in handlers.items()},
        )
    facts = {"names": list(detector.classes), "confident": CONFIDENT, "licences": licences}
    onnx.helper.set_model_props(model, {name: json.dumps(value, ensure_ascii=False) for name, value in facts.items()})
    # tf2onnx only logs an op that it can't convert, so the file is tried before it takes its name.
    onnxruntime.InferenceSession(content := model.SerializeToString()).run(
        None, {"pixels": np.zeros((48, 64, 3), np.uint8)}
    )
    with atomically(file) as draft:
        draft.write_bytes(content)


def _with_matrices_ranked(graph: Any, nodes: list[Any]) -> list[Any]:
    """In a nested loop tf2onnx forgets shapes, and then silently leaves out the transposing of a product's matrix."""
    for name in (name for node in nodes if node.type == "MatMul" for name in node.input):
        if graph.get_shape(name) is None:
            graph.set_shape(name, [-1, -1])
    return nodes


def _equal(graph: Any, node: Any, *_: Any, **__: Any) -> None:
    """This opset can't compare texts, such as a stock detector's labels and the classes' names, so they get ids."""
    if graph.get_dtype(node.input[0]) == onnx.TensorProto.STRING:
        names = sorted(set(node.inputs[1].get_tensor_value()))
        table = {"keys_strings": names, "values_int64s": list(range(len(names)))}
        numbers = [graph.make_node("LabelEncoder", [each], table, domain=_ML).output[0] for each in node.input]
        _replace(graph, node, "Equal", numbers)


def _scale_and_translate(graph: Any, node: Any, *_: Any, **__: Any) -> None:
    """All of the picture fills the output. So a crop has whole pixels here, and the SavedModel's has parts of them."""
    is_cubic = node.get_attr_value("kernel_type") == b"keyscubic"
    _resize(graph, node, _CUBIC if is_cubic else {"mode": "linear"})


def _resize_area(graph: Any, node: Any, *_: Any, **__: Any) -> None:
    _resize(graph, node, {"mode": "linear"})


def _resize(graph: Any, node: Any, kernel: dict[str, Any]) -> None:
    """Puts ONNX's Resize in the place of `node`, whose first inputs are pictures [N, H, W, C] and a size."""

    def step(op: str, *inputs: str, **attributes: Any) -> str:
        return str(graph.make_node(op, list(inputs), attributes).output[0])

    pictures = step("Transpose", step("Cast", node.input[0], to=onnx.TensorProto.FLOAT), perm=[0, 3, 1, 2])
    size = step("Cast", node.input[1], to=onnx.TensorProto.INT64)
    sizes = step("Concat", step("Shape", pictures, end=2), size, axis=0)
    resized = step("Resize", pictures, "", "", sizes, antialias=1, exclude_outside=1, **kernel)
    _replace(graph, node, "Transpose", [resized], perm=[0, 2, 3, 1])


def _replace(graph: Any, node: Any, op: str, inputs: list[str], **attributes: Any) -> None:
    like = {"name": node.name, "outputs": node.output, "shapes": node.output_shapes, "dtypes": node.output_dtypes}
    graph.remove_node(node.name)
    graph.make_node(op, inputs, attributes, **like)
