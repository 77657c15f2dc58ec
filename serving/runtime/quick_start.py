"""Rewrites a model's graph in memory, for a CPU session that has no optimiser and must answer soon.

Before a PartitionedCall first runs, TensorFlow's passes go through its function and every function below it. Exports
nest them six deep, so most of a first answer's time went there. A function that is called by name gets no passes.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from deixis.serving.runtime import protos

_CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
_PRODUCTS = frozenset({"MatMul", "Conv2D"})
_NETWORK_PRODUCTS = 40
"""A function with this many keeps its passes, since one of them hands products to oneDNN."""


def write_quick_copy(folder: Path, copy: Path) -> None:
    """`copy` gets the new graph, and links to the other files."""
    try:
        model = protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    except (OSError, DecodeError):  # The loader says what is wrong.
        copy.symlink_to(folder.absolute())
        return
    for meta_graph in model.meta_graphs:
        _rewrite(meta_graph.graph_def)
    copy.mkdir()
    (copy / "saved_model.pb").write_bytes(model.SerializeToString())
    for name in ("variables", "assets"):
        (copy / name).symlink_to(folder.absolute() / name)


def _rewrite(graph: Any) -> None:
    functions = {function.signature.name: function for function in graph.library.function}
    plain = {name: each for name, each in functions.items() if _products(each, functions) < _NETWORK_PRODUCTS}
    _call_by_name(graph.node, plain)
    for function in functions.values():
        if outputs := _call_by_name(function.node_def, plain):
            for node in function.node_def:
                node.input[:] = [outputs.get(source, source) for source in node.input]
            function.ret.update({name: outputs.get(source, source) for name, source in function.ret.items()})
        _multiply_out_cubes(function)


def _products(function: Any, functions: Mapping[str, Any]) -> int:
    """Its own, and those in its loops."""
    return sum(
        _products(functions[node.attr["body"].func.name], functions) if "body" in node.attr else node.op in _PRODUCTS
        for node in function.node_def
    )


def _call_by_name(nodes: Any, functions: Mapping[str, Any]) -> dict[str, str]:
    """Returns the new name of each of those calls' outputs, as a function's nodes spell them."""
    outputs = {}
    for node in nodes:
        if node.op in _CALLS and (called := functions.get(node.attr["f"].func.name)):
            node.op = called.signature.name
            node.ClearField("attr")
            for index, output in enumerate(called.signature.output_arg):
                outputs[f"{node.name}:output:{index}"] = f"{node.name}:{output.name}:0"
    return outputs


def _multiply_out_cubes(function: Any) -> None:
    """As the optimiser would. GELU has a cube, and a general power is many times slower."""
    threes = {
        f"{node.name}:output:0"
        for node in function.node_def
        if node.op == "Const" and not (value := node.attr["value"].tensor).tensor_shape.dim and value.float_val == [3]
    }
    for node in [node for node in function.node_def if node.op == "Pow" and node.input[1] in threes]:
        square = function.node_def.add(name=f"{node.name}/square", op="Square", input=node.input[:1])
        square.attr["T"].CopyFrom(node.attr["T"])
        node.op, node.input[1] = "Mul", f"{square.name}:y:0"  # Both ops call their output z.
