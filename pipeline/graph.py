"""A stage graph is its last stage: every other is reached through inputs. This has what all graphs share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.components.evaluator import BaseEvaluator
from deixis.components.release import InfraValidator, Pusher
from deixis.components.stage import Stage
from deixis.core.settings import Settings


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


def card_recipe(recipe: Settings) -> dict[str, Any]:
    """The gate is no part of a model, so moving it must not make a new one."""
    return recipe.model_dump(mode="json", exclude={"gate"})


def release(blessing: BaseEvaluator, destination: Path) -> Pusher:
    gates = (blessing, InfraValidator(model=blessing.model))
    return Pusher(model=blessing.model, served=blessing.served, gates=gates, destination=destination)
