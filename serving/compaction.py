"""Takes repeated and unused nodes out of a SavedModel's functions.

Tracing writes three constants for every size that it reads from a shape. A session handles each node many times
before its first answer, so they decide how soon a model starts.
"""

from pathlib import Path
from typing import Any

from deixis.serving import protos

_PURE = frozenset({"Const", "Shape", "StridedSlice", "Pack", "Prod", "GatherV2", "ConcatV2", "Cast", "Mul", "Range"})
"""Ops that tracing repeats, and whose result depends on their inputs and attributes alone."""


def compact(folder: Path) -> None:
    file = folder / "saved_model.pb"
    model = protos.SavedModel.FromString(file.read_bytes())
    for function in model.meta_graphs[0].graph_def.library.function:
        _merge_twins(function)
        _drop_unused(function)
    file.write_bytes(model.SerializeToString(deterministic=True))
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # It is optional, and describes the graph as it was.


def _merge_twins(function: Any) -> None:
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
