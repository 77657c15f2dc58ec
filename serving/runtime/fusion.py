"""Hands a graph's costly ops to oneDNN's kernels, as TensorFlow's optimiser would in many times the time."""

import os
import re
from collections.abc import Mapping
from typing import Any

from deixis.core.processor import multiplies_bfloat16
from deixis.serving.runtime import c_api

_FLOAT, _BFLOAT16 = 1, 14  # As types.proto numbers them.
_RENAMED = {"MatMul": "_MklMatMul", "BatchMatMulV2": "_MklBatchMatMulV2", "Conv2D": "_MklNativeConv2D"}
_FUSED = {
    "linear_gelu": ("_MklNativeFusedMatMul", "BiasAdd", "GeluExact"),
    "linear_gelu_tanh": ("_MklNativeFusedMatMul", "BiasAdd", "GeluApproximate"),
    "convolve": ("_MklNativeFusedConv2D", "BiasAdd"),
    "convolve_relu": ("_MklNativeFusedConv2D", "BiasAdd", "Relu"),
    "convolve_add_relu": ("_MklNativeFusedConv2D", "BiasAdd", "Add", "Relu"),
    "layer_norm": ("_MklLayerNorm",),
    "softmax": ("_MklSoftmax",),
}
"""By the function of `models/kernels.py`: the op that does its work, and the steps which that op is to add."""
_OUTPUTS = {
    "_MklNativeFusedMatMul": "product",
    "_MklNativeFusedConv2D": "output",
    "_MklLayerNorm": "y",
    "_MklSoftmax": "softmax",
}
_FUSABLE = re.compile(r"__inference_fusable_(\w+)_\d+")


def usable_types() -> frozenset[int]:
    """Those that oneDNN multiplies on this machine. It is missing from some builds, and can be switched off."""
    if not c_api.has_kernel("_MklMatMul") or os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() in ("0", "false"):
        return frozenset()
    return frozenset({_FLOAT, _BFLOAT16} if multiplies_bfloat16() else {_FLOAT})


def fuse(function: Any, functions: Mapping[str, Any], types: frozenset[int]) -> dict[str, str]:
    """Rewrites its products and its calls by name. Returns the new name of each output that was renamed."""
    outputs = {}
    for node in function.node_def:
        if node.op in _RENAMED and node.attr["T"].type in types:
            _become(node, _RENAMED[node.op])
        elif (name := _FUSABLE.fullmatch(node.op)) and name[1] in _FUSED:
            called = functions[node.op]
            if (result := called.signature.output_arg[0]).type in types:
                _fuse_call(node, called, *_FUSED[name[1]])
                outputs[f"{node.name}:{result.name}:0"] = f"{node.name}:{_OUTPUTS[node.op]}:0"
    return outputs


def _fuse_call(node: Any, called: Any, op: str, *steps: str) -> None:
    node.attr["T"].type = dtype = called.signature.output_arg[0].type
    if op == "_MklLayerNorm":
        epsilon = next(each for each in called.node_def if each.name == "epsilon")
        node.op, node.attr["epsilon"].f = op, epsilon.attr["value"].tensor.float_val[0]
        return
    _become(node, op)
    if not steps:
        return
    node.attr["fused_ops"].list.s.extend(step.encode() for step in steps)
    node.attr["num_args"].i = extra = len(called.signature.input_arg) - 2
    # The product comes first in the function, whether or not it has been renamed yet.
    product = next(each for each in called.node_def if each.op.endswith(("MatMul", "Conv2D")))
    for key in {"transpose_b", "strides", "padding"}.intersection(product.attr):
        node.attr[key].CopyFrom(product.attr[key])
    if op == "_MklNativeFusedConv2D":
        node.attr["TArgs"].list.type.extend([dtype] * extra)
        node.attr["num_host_args"].i, node.attr["is_filter_const"].b = 0, True


def _become(node: Any, op: str) -> None:
    node.op, node.attr["_kernel"].s = op, b"MklNameChangeOp"
