"""Write a recipe as a pipeline for Kubeflow Pipelines v2 or Vertex AI.

The pipeline has a task for each stage. `--data`, `--run-folder` and Beam's options are the defaults of its parameters
`data`, `run_folder` and `beam_options`.
"""

import argparse
import os
from pathlib import Path

import deixis
from deixis.commands.run import add_recipe_options
from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the options of `deixis run`, and the tasks' image and GPUs."""
    add_recipe_options(parser, needs_data=False)
    add = parser.add_argument
    add(
        "--out",
        metavar="FILE",
        type=location,
        default=Path("pipeline.yaml"),
        help="the pipeline (default: %(default)s)",
    )
    add("--run-folder", metavar="DIR", help="the run's folder, which every task must reach (default: ask at launch)")
    add("--image", default=f"deixis:{deixis.__version__}", help="built from deploy/Dockerfile (default: %(default)s)")
    add("--gpus", metavar="N", type=int, default=0, help="for each training task; feature tasks then get one")
    add("--accelerator", metavar="TYPE", default="nvidia.com/gpu", help="on Vertex AI, such as NVIDIA_L4")


def main(arguments: argparse.Namespace) -> None:
    """Writes the pipeline's YAML file. No data is read."""
    from deixis.api.orchestrated import write_plan
    from deixis.api.running import run_inputs
    from deixis.core.files import SHARED_CACHE
    from deixis.pipeline.graph import in_order
    from deixis.pipeline.recipe_files import graph_of, load_recipe, parse_override

    try:
        from deixis.pipeline.kubeflow import Machines, compile_graph
    except ModuleNotFoundError as error:
        raise DeixisError(f"Compiling needs {error.name}. In a clone, run: pip install '.[kfp]'") from error

    if arguments.out.suffix not in (".yaml", ".yml"):
        raise DeixisError(f"--out {arguments.out} must name a .yaml file. The run's own folder is --run-folder.")
    if arguments.gpus not in (0, 1, 2, 4, 8, 16):
        raise DeixisError(f"--gpus can't be {arguments.gpus}. Kubeflow takes 0, 1, 2, 4, 8 or 16.")
    recipe = load_recipe(arguments.recipe, dict(map(parse_override, arguments.set)))
    options = {name: _whole(getattr(arguments, name)) for name in ("text", "objects", "init_from", "push_to")}
    options["name"] = arguments.name
    # The paths need only be there when the tasks run, and their values don't shape the graph.
    graph = graph_of(recipe, run_inputs(recipe, ["data"], Path(), **options, must_exist=False))
    defaults = {"data": list(map(_whole, arguments.data or [])), "run_folder": _whole(arguments.run_folder)}
    environment = {SHARED_CACHE: cache} if (cache := os.environ.get(SHARED_CACHE)) else {}
    compile_graph(
        graph,
        f"deixis-{recipe.task}",
        write_plan(recipe, options),
        {name: value for name, value in defaults.items() if value} | {"beam_options": arguments.beam_options},
        Machines(arguments.image, arguments.gpus, arguments.accelerator, environment),
        arguments.out,
    )
    print(f"Wrote {arguments.out}: {len(in_order(graph))} tasks.")


def _whole(path: str | None) -> str | None:
    """Tasks start in another folder."""
    return path if path in (None, "default") else str(absolute(str(path)))
