"""Turns trained weights into a SavedModel that answers by itself, with its model card."""

import shutil
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from deixis.components.artifacts import Records, SavedModel, Scores, TrainedModel
from deixis.components.stage import Context, Stage
from deixis.evaluation.tables import Table, counts_table
from deixis.models.encoders.settings import BackboneSettings, SiglipSettings
from deixis.serving.export.card import TRAINED_WEIGHTS, write_card

if TYPE_CHECKING:
    from deixis.serving.export.saved_model import Graph


class BaseExporter(Stage[SavedModel]):
    produces = SavedModel
    trained: Stage[TrainedModel]
    records: Stage[Records]
    scores: Stage[Scores]
    backbone: BackboneSettings | SiglipSettings
    recipe: dict[str, Any]

    @abstractmethod
    def graph(self, trained: TrainedModel) -> "Graph": ...

    @abstractmethod
    def score_tables(self, scores: dict[str, Any]) -> list[Table]: ...

    def licences(self) -> dict[str, str]:
        """Of the pretrained weights inside the model."""
        return self.backbone.licences

    def weight_files(self) -> list[Path | None]:
        """The user's own, which go into the model."""
        return [self.backbone.own_weights]

    def run(self, context: Context, output: SavedModel) -> None:
        from deixis.serving.export.saved_model import export

        context.watch(*self.weight_files())
        trained = context.get(self.trained)
        export(self.graph(trained), output.model)
        shutil.copytree(trained.path, output.model / TRAINED_WEIGHTS, ignore=shutil.ignore_patterns("artifact.json"))
        scores = context.get(self.scores).summary
        card = {
            "id": context.key,
            "task": self.recipe["task"],
            "backbone": {"name": self.backbone.name, "own_weights": self.backbone.own_weights is not None},
            "licences": self.licences(),
            "data": context.get(self.records).counts,
            **{name: scores[name] for name in ("val_score", "val_digest", "scores")},
            "recipe": self.recipe,
        }
        write_card(output.model, card, self._markdown(card))

    def _markdown(self, card: dict[str, Any]) -> str:
        licences = Table("Pretrained weights inside", ["weights", "licence"], list(card["licences"].items()))
        tables = [counts_table(card["data"]), *self.score_tables(card["scores"]), licences]
        parts = [
            f"# A deixis {card['task']} model",
            "The figures hold for photos and text like its own data, whose biases it shares.",
            *(f"## {table}" for table in tables if table.rows),
            f"## Recipe\n\n```yaml\n{yaml.safe_dump(self.recipe, sort_keys=False, allow_unicode=True)}```",
        ]
        return "\n\n".join(parts) + "\n"
