"""Whether stock TF Serving could serve a SavedModel, as far as that can be told without its binary."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from deixis.core.children import tethered
from deixis.core.errors import DeixisError
from deixis.serving.runtime import protos

_TRIAL_SECONDS = 1_800
_WHY_NOT_LINKED = {
    "PyFunc": "it calls back into Python",
    "Xla": "XLA is off there",
    "Cudnn": "it runs only on a GPU; export with GPUs hidden",
}


def servability_faults(model: Path, is_quick: bool = False) -> list[str]:
    """The reasons to refuse a model, each a sentence. There are none if it can be served.

    A quick trial is without TensorFlow's graph optimiser, which takes minutes. The built-in server skips that too.
    """
    return graph_faults(model) or _trial_faults(model, is_quick)


def linked_ops() -> frozenset[str]:
    """The ops that stock TF Serving can run on a CPU."""
    lines = resources.files("deixis.serving.export").joinpath("linked_ops.txt").read_text().splitlines()
    return frozenset(op for line in lines if not line.startswith("#") for op in line.split())


def graph_faults(model: Path) -> list[str]:
    """The reasons that show in the graph, without loading it."""
    try:
        saved = protos.SavedModel.FromString((model / "saved_model.pb").read_bytes())
    except (OSError, DecodeError) as error:
        return [f"{model / 'saved_model.pb'} is missing or damaged ({error})."]
    served = [graph for graph in saved.meta_graphs if list(graph.meta_info_def.tags) == ["serve"]]
    if not served:
        return ["The model has no graph tagged 'serve'."]
    return [*_op_faults(served[0].graph_def), *_signature_faults(served[0].signature_def)]


def _op_faults(graph: Any) -> Iterator[str]:
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    ops = {node.op for node in nodes} - {function.signature.name for function in functions}
    for op in sorted(ops - linked_ops()):
        why = next((why for part, why in _WHY_NOT_LINKED.items() if part in op), "it has no CPU kernel for it")
        yield f"Stock TF Serving can't run the op {op}: {why}."
    if any("_XlaMustCompile" in part.attr and part.attr["_XlaMustCompile"].b for part in [*functions, *nodes]):
        yield "A function has jit_compile=True, and stock TF Serving has XLA off."


def _signature_faults(signatures: Any) -> Iterator[str]:
    for name, signature in sorted(signatures.items()):
        for key, tensor in sorted([*signature.inputs.items(), *signature.outputs.items()], key=lambda kv: kv[0]):
            if tensor.WhichOneof("encoding") != "name":
                yield f"{key!r} of the signature {name!r} is ragged or sparse, and so can't be served."


def _trial_faults(model: Path, is_quick: bool) -> list[str]:
    """A new process has none of the exporter's Python state, and its crash is only a reason."""
    command = [sys.executable, "-P", "-m", "deixis.serving.export.trial", str(model), *["quick"] * is_quick]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    try:
        with tethered(command) as child:
            trial = subprocess.run(**child, env=environment, capture_output=True, timeout=_TRIAL_SECONDS)
    except subprocess.TimeoutExpired:
        return [f"Loading and warming up the model took more than {_TRIAL_SECONDS} seconds."]
    if trial.returncode in (-signal.SIGKILL, -signal.SIGTERM):  # No fault of the model's, so no verdict to keep.
        raise DeixisError("The process that tried the model was killed, perhaps for lack of memory. Run again.")
    if trial.returncode:
        last_words = "".join(trial.stderr.decode(errors="replace").strip().splitlines()[-1:])
        return [f"The process that loaded the model ended with code {trial.returncode}: {last_words}"]
    return json.loads(trial.stdout.splitlines()[-1])
