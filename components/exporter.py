"""From trained weights to a SavedModel that answers by itself, and from an earlier export back to its weights."""

import shutil
from itertools import starmap
from pathlib import Path
from typing import Any

import yaml

from deixis.components.artifacts import Records, SavedModel, Scores, TrainedModel
from deixis.components.method import Method
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.storage import copy_folder
from deixis.evaluation.tables import Table, counts_table
from deixis.models.encoders.settings import ENCODERS, BackboneSettings, ImageTextSettings
from deixis.serving.export.card import TRAINED_WEIGHTS, read_card, write_card


class Exporter(Stage[SavedModel]):
    """Trained weights, to a SavedModel with the pretrained networks, a model card and those weights inside."""

    produces = SavedModel

    trained: Stage[TrainedModel]
    records: Stage[Records]
    scores: Stage[Scores]
    method: Method
    recipe: dict[str, Any]

    def run(self, context: Context, output: SavedModel) -> None:
        from deixis.serving.export.saved_model import export

        context.watch(*self.method.own_weights)
        trained = context.get(self.trained)
        export(self.method.graph(trained), output.model)
        shutil.copytree(trained.path, output.model / TRAINED_WEIGHTS, ignore=shutil.ignore_patterns("artifact.json"))
        scores, backbone = context.get(self.scores).summary, self.method.pretrained[0]
        card = {
            "id": context.key,
            "task": self.recipe["task"],
            "backbone": {"name": backbone.name, "own_weights": backbone.own_weights is not None},
            "licences": {name: text for each in self.method.pretrained for name, text in each.licences.items()},
            "data": context.get(self.records).counts,
            **{name: scores[name] for name in ("val_score", "val_digest", "scores")},
            "recipe": self.recipe,
        }
        write_card(output.model, card, self._markdown(card))

    def _markdown(self, card: dict[str, Any]) -> str:
        licences = Table("Pretrained weights inside", ["weights", "licence"], list(card["licences"].items()))
        tables = [counts_table(card["data"]), *starmap(self.method.headline, card["scores"].items()), licences]
        parts = [
            f"# A deixis {card['task']} model",
            "The figures hold for photos and text like its own data, whose biases it shares.",
            *(f"## {table}" for table in tables if table.rows),
            f"## Recipe\n\n```yaml\n{yaml.safe_dump(self.recipe, sort_keys=False, allow_unicode=True)}```",
        ]
        return "\n\n".join(parts) + "\n"


class Importer(Stage[TrainedModel]):
    """An earlier export's folder, to the Keras weights in it, if they suit this recipe's task and backbone."""

    produces = TrainedModel
    model: Path
    task: str
    backbone: BackboneSettings | ImageTextSettings

    def run(self, context: Context, output: TrainedModel) -> None:
        card = read_card(self.model)
        if card.get("task") != self.task:
            raise DeixisError(f"{self.model} is not a {self.task} model of deixis, so --init-from can't use it.")
        if (trained_on := card["backbone"]["name"]) != self.backbone.name:
            is_other_method = trained_on in ENCODERS or self.backbone.name in ENCODERS
            mend = "Use the recipe that made it" if is_other_method else f"Add --set backbone.name={trained_on}"
            raise DeixisError(f"{self.model} was trained on {trained_on}. {mend}.")
        if card["backbone"]["own_weights"] and not self.backbone.own_weights:
            raise DeixisError(f"{self.model} was trained on its own backbone weights. Add --set backbone.weights=FILE.")
        context.watch(*(self.model / TRAINED_WEIGHTS).iterdir())
        copy_folder(self.model / TRAINED_WEIGHTS, output.path)
