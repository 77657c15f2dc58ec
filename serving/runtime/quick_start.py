"""Rewrites a model's graph in memory, for a CPU session that has no optimiser and must answer soon.

Before a PartitionedCall first runs, TensorFlow's passes go through its function and every function below it. Exports
nest them six deep, so most of a first answer's time went there. A function that is called by name gets no passes, and
is prepared only when a request first needs it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from deixis.serving.runtime import fusion, protos

_CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
VALUE, ASSIGN = "mapped/{}/value", "mapped/{}/assign"
"""The nodes that take each weight, by its number, in a copy that restores none."""


def write_quick_copy(folder: Path, copy: Path, restores: bool = True) -> list[str]:
    """`copy` gets the new graph, and links to the other files.

    Unless it `restores` its weights, the caller must feed them. Returns their keys in the checkpoint then.
    """
    try:
        model = protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
        (meta_graph,) = model.meta_graphs
    except (OSError, DecodeError, ValueError):  # The loader says what is wrong.
        copy.symlink_to(folder.absolute())
        return []
    keys = [] if restores else _feed_weights(meta_graph)
    meta_graph.ClearField("object_graph_def")  # Only Python's loader reads it.
    _rewrite(meta_graph.graph_def)
    copy.mkdir()
    (copy / "saved_model.pb").write_bytes(model.SerializeToString())
    for name in ("assets", "variables") if restores else ("assets",):
        (copy / name).symlink_to(folder.absolute() / name)
    return keys


def _feed_weights(meta_graph: Any) -> list[str]:
    """Puts a placeholder and an assignment for each weight in the place of saving and restoring."""
    graph, saver = meta_graph.graph_def, meta_graph.saver_def
    calls = {node.name: node for node in graph.node if node.op in _CALLS}
    restore, save = calls[saver.restore_op_name], calls[saver.save_tensor_name.partition(":")[0]]
    function = next(each for each in graph.library.function if each.signature.name == restore.attr["f"].func.name)
    handles = dict(zip((each.name for each in function.signature.input_arg), restore.input, strict=True))
    nodes = {node.name: node for node in function.node_def}
    keys: list[str] = []
    for node in (node for node in function.node_def if node.op == "AssignVariableOp"):
        source, _, index = nodes[node.input[1].partition(":")[0]].input[0].split(":")
        names = nodes[nodes[source].input[1].partition(":")[0]].attr["value"].tensor.string_val
        value = graph.node.add(name=VALUE.format(len(keys)), op="Placeholder")
        assign = graph.node.add(name=ASSIGN.format(len(keys)), op=node.op, input=[handles[node.input[0]], value.name])
        value.attr["dtype"].type = assign.attr["dtype"].type = node.attr["dtype"].type
        keys.append(names[int(index)].decode())
    _remove(graph.library.function, {call.attr["f"].func.name for call in (restore, save)}, "signature")
    _remove(graph.node, {restore.name, save.name})
    return keys


def _remove(messages: Any, names: set[str], named_by: str | None = None) -> None:
    for index in reversed(range(len(messages))):
        if (getattr(messages[index], named_by) if named_by else messages[index]).name in names:
            del messages[index]


def _rewrite(graph: Any) -> None:
    functions = {function.signature.name: function for function in graph.library.function}
    types = fusion.usable_types()
    _call_by_name(graph.node, functions)
    for function in functions.values():
        _rename_outputs(function, _call_by_name(function.node_def, functions))
        _rename_outputs(function, fusion.fuse(function, functions, types))
        _multiply_out_cubes(function)
        _forget_shapes(function)


def _forget_shapes(function: Any) -> None:
    """Only an optimiser reads them, and a session copies every node several times."""
    function.ClearField("arg_attr")
    for node in function.node_def:
        if "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]


def _rename_outputs(function: Any, outputs: Mapping[str, str]) -> None:
    if outputs:
        for node in function.node_def:
            node.input[:] = [outputs.get(source, source) for source in node.input]
        function.ret.update({name: outputs.get(source, source) for name, source in function.ret.items()})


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
