"""The stage graph that a recipe calls for."""

from deixis.components.artifacts import Report
from deixis.components.stage import Stage
from deixis.pipeline.caption_graph import caption_graph
from deixis.pipeline.constrained_graph import constrained_graph
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.pragmatic_graph import pragmatic_graph
from deixis.pipeline.recipe_files import Recipe
from deixis.pipeline.recipe_keys import ConstrainedRecipe, PragmaticRecipe, RefexpRecipe
from deixis.pipeline.refexp_graph import refexp_graph


def graph_of(recipe: Recipe, inputs: RunInputs) -> Stage[Report]:
    if isinstance(recipe, PragmaticRecipe):
        return pragmatic_graph(recipe, inputs)
    if isinstance(recipe, RefexpRecipe):
        return refexp_graph(recipe, inputs)
    if isinstance(recipe, ConstrainedRecipe):
        return constrained_graph(recipe, inputs)
    return caption_graph(recipe, inputs)
