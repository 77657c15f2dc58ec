"""The end that every stage graph shares."""

from pathlib import Path
from typing import Any

from deixis.components.evaluator import BaseEvaluator
from deixis.components.infra_validator import InfraValidator
from deixis.components.pusher import Pusher
from deixis.formats.settings import Settings


def card_recipe(recipe: Settings) -> dict[str, Any]:
    """The gate is no part of a model, so moving it must not make a new one."""
    return recipe.model_dump(mode="json", exclude={"gate"})


def release(blessing: BaseEvaluator, destination: Path) -> Pusher:
    gates = (blessing, InfraValidator(model=blessing.model))
    return Pusher(model=blessing.model, served=blessing.served, gates=gates, destination=destination)
