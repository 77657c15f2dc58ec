"""What a task of a compiled pipeline does. Compiled pipelines import `run_task`, so it must stay as it is called."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from deixis import __version__
from deixis.api.running import run_inputs
from deixis.components.artifacts import Report
from deixis.core.errors import DeixisError
from deixis.core.files import read_stored, write_text
from deixis.core.startup import silence_libraries
from deixis.core.storage import absolute, copy_file
from deixis.pipeline.graph import in_order
from deixis.pipeline.local_runner import LocalRunner, refuse_another_folder, write_results
from deixis.pipeline.pruning import prune_run
from deixis.pipeline.recipe_files import FORMAT_VERSION, Recipe, checked_recipe, graph_of, recipe_as_yaml, upgraded
from deixis.pipeline.store import artifact_folder


def write_plan(recipe: Recipe, options: dict[str, str | None]) -> str:
    """`options` are the keywords of `run_inputs`."""
    versions = {"version": __version__, "format_version": FORMAT_VERSION}
    return json.dumps(versions | {"recipe": recipe.model_dump(mode="json"), "options": options})


def run_task(
    name: str,
    plan: str,
    data: Sequence[str],
    run_folder: str,
    beam_options: Sequence[str],
    inputs: Sequence[Any],
    artifact: Any,
    metrics: Any = None,
    report: Any = None,
) -> None:
    """Runs the stage `name`. The rest are Kubeflow's artifacts; only the last task has `metrics` and `report`."""
    silence_libraries()
    planned, folder = json.loads(plan), absolute(run_folder)
    content = upgraded(planned["recipe"], planned.get("format_version", 1))
    recipe = checked_recipe(content, f"the recipe that deixis {planned['version']} compiled")
    stages = in_order(graph_of(recipe, run_inputs(recipe, data, folder, **planned["options"])))
    stage = next((each for each in stages if each.name == name), None)
    keys = {made: key for given in inputs for made, key in json.loads(given.metadata["keys"]).items()}
    if stage is None or any(upstream.name not in keys for upstream in stage.inputs.values()):
        raise DeixisError(f"deixis {__version__} has other stages than {planned['version']}. Compile the recipe again.")

    refuse_another_folder(folder)
    runner = LocalRunner(folder, beam_options)
    output = runner.run_alone(stage, keys, {given.metadata["stage"]: given.metadata["digest"] for given in inputs})
    stored = runner.made[name]
    keys[name] = stored.key
    # Kubeflow's launcher refuses a `uri` outside its own root, so its artifact is a note of where ours is.
    location = str(folder / artifact_folder(name, stored.key))
    write_text(Path(artifact.path), f"{location}\n")
    artifact.metadata.update(stage=name, location=location, digest=stored.digest, keys=json.dumps(keys))
    if isinstance(output, Report):
        keys = {each.name: keys[each.name] for each in stages}
        write_results(folder, output, keys, recipe_as_yaml(recipe))
        prune_run(folder, keys, stored.places)
        copy_file(output.path / "report.html", Path(report.path))
        figures = read_stored(output.path / "metrics.json")
        metrics.log_metric("published", float(figures["release"]["version"] is not None))
        for label, value in _numbers(figures["scores"], ()):
            metrics.log_metric(label, value)


def _numbers(figures: Any, names: tuple[str, ...]) -> Iterator[tuple[str, float]]:
    """Of a figure with an interval, only its value."""
    if isinstance(figures, dict):
        if "value" in figures:
            yield from _numbers(figures["value"], names)
        else:
            for name, each in figures.items():
                yield from _numbers(each, (*names, name))
    elif isinstance(figures, int | float):
        yield "/".join(names), float(figures)
