"""Compiles a stage graph for Kubeflow Pipelines v2 and Vertex AI, with a task for each stage.

The tasks keep their artifacts in the run's folder, as the local runner does, and Kubeflow's artifacts name the place.
Kubeflow's own cache is off: it would not notice changed data, or a model that has been published since.
"""

import inspect
import runpy
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kfp import compiler, dsl

from deixis.components.artifacts import Examples, Records, SavedModel, TrainedModel
from deixis.components.stage import Stage
from deixis.core.files import atomically
from deixis.pipeline.graph import in_order

_KINDS = {Examples: "Dataset", Records: "Dataset", TrainedModel: "Model", SavedModel: "Model"}
# Kubeflow reads a task's inputs from the source of a function, so each stage needs one written for it.
_TASK = """
from typing import List
from kfp.dsl import HTML, Artifact, Dataset, Input, Metrics, Model, Output

def {name}(plan: str, data: List[str], run_folder: str, beam_options: List[str], {ports}):
    from deixis.api.orchestrated import run_task

    run_task({stage!r}, plan, data, run_folder, beam_options, [{inputs}], {outputs})
"""


@dataclass(frozen=True)
class Machines:
    """What the tasks run on."""

    image: str
    gpus: int
    accelerator: str
    environment: Mapping[str, str]


def compile_graph(
    last: Stage[Any], name: str, plan: str, defaults: Mapping[str, Any], machines: Machines, out: Path
) -> None:
    """`plan` is what each task rebuilds the graph from. `defaults` are for the pipeline's parameters."""

    def pipeline(data: list[str], run_folder: str, beam_options: list[str]) -> None:
        tasks: dict[str, Any] = {}
        for stage in in_order(last):
            given = {_port(upstream): tasks[upstream.name].outputs["artifact"] for upstream in stage.inputs.values()}
            component = _component(stage, machines.image, is_last=stage is last)
            task = component(plan=plan, data=data, run_folder=run_folder, beam_options=beam_options, **given)
            tasks[stage.name] = _placed(task.set_display_name(stage.name).set_caching_options(False), stage, machines)

    signature = inspect.signature(pipeline)
    parameters = [each.replace(default=defaults.get(each.name, each.empty)) for each in signature.parameters.values()]
    # Python would refuse a parameter without a default after one that has one, and Kubeflow doesn't.
    pipeline.__signature__ = inspect.Signature(parameters, __validate_parameters__=False)  # type: ignore[attr-defined]
    with atomically(out) as draft:
        compiler.Compiler().compile(dsl.pipeline(pipeline, name=name), str(draft))


def _component(stage: Stage[Any], image: str, is_last: bool) -> Any:
    inputs = {_port(upstream): f"Input[{_kind(upstream)}]" for upstream in stage.inputs.values()}
    outputs = {"artifact": f"Output[{_kind(stage)}]"}
    if is_last:
        outputs |= {"metrics": "Output[Metrics]", "report": "Output[HTML]"}
    name = stage.name.replace(".", "_")
    source = _TASK.format(
        name=name,
        stage=stage.name,
        ports=", ".join(f"{port}: {kind}" for port, kind in (inputs | outputs).items()),
        inputs=", ".join(inputs),
        outputs=", ".join(outputs),
    )
    with tempfile.TemporaryDirectory(prefix="deixis-") as folder:
        (file := Path(folder, f"{name}.py")).write_text(source, "utf-8")
        return dsl.component(runpy.run_path(str(file))[name], base_image=image, install_kfp_package=False)


def _placed(task: Any, stage: Stage[Any], machines: Machines) -> Any:
    for name, value in machines.environment.items():
        task.set_env_variable(name, value)
    if count := {"none": 0, "one": min(machines.gpus, 1), "all": machines.gpus}[stage.gpus]:
        task.set_accelerator_type(machines.accelerator).set_accelerator_limit(count)
    return task


def _port(stage: Stage[Any]) -> str:
    return f"from_{stage.name.replace('.', '_')}"


def _kind(stage: Stage[Any]) -> str:
    return next((kind for base, kind in _KINDS.items() if issubclass(stage.produces, base)), "Artifact")
