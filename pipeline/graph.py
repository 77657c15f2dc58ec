"""A stage graph is its last stage: every other is reached through inputs."""

from typing import Any

from deixis.components.stage import Stage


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
