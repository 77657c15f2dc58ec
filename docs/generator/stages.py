"""The page of stages, from the built-in recipes' graphs."""

from collections.abc import Iterator
from pathlib import Path

from deixis.components.exporter import Exporter
from deixis.pipeline.graph import RunInputs, in_order
from deixis.pipeline.recipe_files import graph_of, load_recipe
from docs.generator.markdown import docstring, table

GRAPHS = {
    "`refexp-classes`": ("refexp-classes", {}),
    "`refexp-sentences`": ("refexp-sentences", {}),
    "`refexp` and `refexp-fast`": ("refexp", {}),
    "`refexp-small`": ("refexp-small", {}),
    "`refexp-small`, semi-supervised": ("refexp-small", {"semi_supervised.share": 0.5, "semi_supervised.ensemble": 1}),
    "`caption`": ("caption", {"hold_out": "paper"}),
    "`caption-small`": ("caption-small", {}),
}
INTRODUCTION = """\
Each [stage](../methods/pipeline.md#stages) has a folder under a run's `artifacts/`, named as below. Its class is in
`components/`. Some names differ from their class's, so that every stored run still opens."""


def blocks() -> Iterator[str]:
    nowhere, stages, orders = Path("/nowhere"), {}, []
    for title, (name, keys) in GRAPHS.items():
        recipe = load_recipe(name, keys)
        unpaired = {"text": nowhere, "objects": nowhere} if recipe.task == "caption" else {}
        graph = in_order(graph_of(recipe, RunInputs((nowhere,), nowhere, **unpaired)))
        end = next(number for number, stage in enumerate(graph) if isinstance(stage, Exporter))
        orders.append([title, ", ".join(f"`{stage.name}`" for stage in graph[:end])])
        stages |= {type(stage): stage.name.partition(".")[0] for stage in graph}
    yield "# Stages"
    yield INTRODUCTION
    orders.append(["then, in all", ", ".join(f"`{stage.name}`" for stage in graph[end:])])
    yield table(["recipe", "stages, in order"], orders)
    rows = ([f"`{kind}`", f"`{each.__name__}`", docstring(each).partition("\n")[0]] for each, kind in stages.items())
    yield table(["stage", "class", "from what, to what"], sorted(rows))
