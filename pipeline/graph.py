"""A stage graph is its last stage: every other is reached through inputs. This has what all graphs share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deixis.components.artifacts import Report, TrainedModel
from deixis.components.evaluator import Evaluator, Scorer
from deixis.components.exporter import Exporter, Importer
from deixis.components.release import InfraValidator, Pusher, Resolver
from deixis.components.reporter import Reporter
from deixis.components.stage import Stage
from deixis.pipeline.recipe_keys import ClassRecipe, Recipe


def in_order(last: Stage[Any]) -> list[Stage[Any]]:
    """Every stage once, each after its inputs."""
    ordered: dict[str, Stage[Any]] = {}

    def visit(stage: Stage[Any]) -> None:
        if stage.name not in ordered:
            for upstream in stage.inputs.values():
                visit(upstream)
        if ordered.setdefault(stage.name, stage) is not stage:
            raise ValueError(f"Two stages are named {stage.name}. Give one a role.")

    visit(last)
    return list(ordered.values())


@dataclass(frozen=True)
class RunInputs:
    """All paths are absolute."""

    data: tuple[Path, ...]
    destination: Path
    """The folder of versions to publish into."""
    init_from: Path | None = None
    """A SavedModel."""
    text: Path | None = None
    objects: Path | None = None
    default_models: Mapping[str, Path] = field(default_factory=dict)
    """The shipped heads, by task, for a recipe that starts from them or borrows from them."""
    earlier_run: Path | None = None
    """The run that made `init_from`, if it pushed that elsewhere."""


@dataclass(frozen=True)
class Training:
    """A graph as far as the scores, which is all that comparing recipes needs."""

    scores: Scorer
    trainers: tuple[Stage[TrainedModel], ...]
    """Those whose learning curves the report shows."""
    appendices: tuple[Stage[Any], ...] = ()


def earlier_model(recipe: Recipe, inputs: RunInputs) -> Importer | None:
    """The stage that opens `--init-from`, if it was given."""
    if not inputs.init_from:
        return None
    backbone = getattr(recipe, "backbone", None)
    return Importer(model=inputs.init_from, task=recipe.task, backbone=backbone, its_run=inputs.earlier_run)


def release_graph(training: Training, recipe: Recipe, destination: Path) -> Stage[Report]:
    """The end of every graph: export, both gates, the push to the folder of versions `destination`, and the report."""
    scores = training.scores
    shared: dict[str, Any] = {"records": scores.records, "scores": scores, "method": scores.method}
    # The gate is no part of a model, so moving it must not make a new one.
    model = Exporter(**shared, trained=scores.trained, recipe=recipe.model_dump(mode="json", exclude={"gate"}))
    served = Resolver(model=model, destination=destination)
    blessing = Evaluator(**shared, trained=scores.trained, model=model, served=served, gate=recipe.gate)
    # Optimising the graph of a user's classes would outlast a short training, so the tests do that instead.
    servable = InfraValidator(model=model, is_quick=isinstance(recipe, ClassRecipe))
    return Reporter(
        **shared,
        trainers=training.trainers,
        appendices=training.appendices,
        blessing=blessing,
        release=Pusher(model=model, served=served, gates=(blessing, servable), destination=destination),
        recipe=recipe.model_dump(mode="json"),
    )
