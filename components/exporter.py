"""From trained weights to a SavedModel that answers by itself, and from an earlier export back to its weights."""

import shutil
from collections.abc import Collection
from itertools import starmap
from pathlib import Path
from typing import Any

import yaml

from deixis.components.artifacts import Records, SavedModel, Scores, TrainedModel
from deixis.components.method import Method
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.memory import release_memory
from deixis.core.storage import absolute, copy_folder, is_file
from deixis.evaluation.tables import Table, counts_table
from deixis.models.encoders.settings import ARCHITECTURES, BackboneSettings, ImageTextSettings
from deixis.models.few_shot.support import photo_counts, write_photo_counts
from deixis.models.refexp.listeners.settings import LISTENER_FILES
from deixis.serving.export.card import CARD, TRAINED_WEIGHTS, read_card, write_card
from deixis.serving.export.private import ALL_PRIVATE, PRIVATE_NAMES


class Exporter(Stage[SavedModel]):
    """Trained weights, to a SavedModel with the pretrained networks, a model card and those weights inside.

    What has pixels or features of a photo goes beside it.
    """

    produces = SavedModel

    trained: Stage[TrainedModel]
    records: Stage[Records]
    scores: Stage[Scores]
    method: Method
    recipe: dict[str, Any]

    def outlasts_move(self, arrivals: Collection[str]) -> bool:
        """Teaching finds an encoder's own weights by the path on the card."""
        encoders = (each for each in self.method.pretrained if isinstance(each, ImageTextSettings))
        return not any(str(absolute(each.weights)) in arrivals for each in encoders)

    def run(self, context: Context, output: SavedModel) -> None:
        from deixis.models.kernels import backbones_in
        from deixis.serving.export.saved_model import write_saved_model

        context.watch(*self.method.own_weights)
        trained = context.get(self.trained)
        with backbones_in(self.recipe.get("precision", "float32")):
            graph = self.method.graph(trained)
            release_memory()  # That of the checkpoints that its networks were read from.
            write_saved_model(graph, output.model)
        unpublished = shutil.ignore_patterns("artifact.json", *PRIVATE_NAMES)
        shutil.copytree(trained.path, output.model / TRAINED_WEIGHTS, ignore=unpublished)
        for files in (files for files in ALL_PRIVATE if files.are_in(trained.path)):
            files.copy(trained.path, files.place(output.path, trained.path))
        scores = context.get(self.scores).summary
        card = {
            "id": context.key,
            "task": self.recipe["task"],
            **self.method.card(trained),
            "data": context.get(self.records).counts,
            **{name: scores[name] for name in ("val_score", "val_digest", "scores")},
            "warnings": scores.get("warnings", []),
            "recipe": self.recipe,
        }
        write_card(output.model, card, card_markdown(card, self.method))


def card_markdown(card: dict[str, Any], method: Method) -> str:
    """A model card for people to read."""
    licences = Table("Pretrained weights inside", ["weights", "licence"], list(card["licences"].items()))
    tables = [counts_table(card["data"]), *starmap(method.headline, card["scores"].items()), licences]
    parts = [
        f"# A deixis {card['task']} model",
        "The figures hold for photos and text like its own data, whose biases it shares.",
        *(f"**Warning:** {warning}" for warning in card["warnings"]),
        *(f"## {table}" for table in tables if table.rows),
        f"## Recipe\n\n```yaml\n{yaml.safe_dump(card['recipe'], sort_keys=False, allow_unicode=True)}```",
    ]
    return "\n\n".join(parts) + "\n"


class Importer(Stage[TrainedModel]):
    """An earlier export's folder, to the Keras weights in it, if they suit this recipe's task and backbone."""

    produces = TrainedModel
    model: Path
    task: str
    backbone: BackboneSettings | ImageTextSettings | None
    """None where any will do."""
    otherwise: Path | None = None
    """A model to take in its place, if it has another backbone."""
    its_run: Path | None = None
    """The run that made it, if it was pushed elsewhere."""

    def run(self, context: Context, output: TrainedModel) -> None:
        model, card = self.model, read_card(self.model)
        if card.get("task") != self.task:
            raise DeixisError(f"{model} is not a {self.task} model of deixis, so --init-from can't use it.")
        lacks_listeners = "classes" in card and not is_file(model / TRAINED_WEIGHTS / LISTENER_FILES[0])
        if self.backbone and self.otherwise and (card["backbone"]["name"] != self.backbone.name or lacks_listeners):
            model = self.otherwise
        elif self.backbone and lacks_listeners:
            raise DeixisError(f"{model} was trained on boxes alone, and has no listeners. Use `deixis train`.")
        elif self.backbone:
            self._check_backbone(card, self.backbone)
        context.watch(self.model / CARD, model / TRAINED_WEIGHTS, *(model / TRAINED_WEIGHTS).iterdir())
        copy_folder(model / TRAINED_WEIGHTS, output.path)
        if counts := photo_counts(output.path):
            write_photo_counts(output.path, counts)
        homes = list(filter(None, (self.its_run, context.run)))
        for files in (files for files in ALL_PRIVATE if not files.are_in(output.path)):
            if folder := files.find(model, *homes):
                files.copy(folder, output.path)
            else:
                context.watch(*files.places(model, *homes))

    def _check_backbone(self, card: dict[str, Any], new: BackboneSettings | ImageTextSettings) -> None:
        old = card["backbone"]
        if old["name"] != new.name:
            are_cnns = {old["name"], new.name} <= ARCHITECTURES.keys()
            mend = f"Add --set backbone.name={old['name']}" if are_cnns else "Use the recipe that made it"
            raise DeixisError(f"{self.model} was trained on {old['name']}. {mend}.")
        if old["own_weights"] and not new.own_weights:
            raise DeixisError(f"{self.model} was trained on its own backbone weights. Add --set backbone.weights=FILE.")
        if isinstance(new, BackboneSettings) and not new.weights and vgg_from(card) not in (None, new.vgg_from):
            raise DeixisError(
                f"{self.model} was trained on another VGG-16. Add --set backbone.vgg_from={vgg_from(card)}."
            )


def vgg_from(card: dict[str, Any]) -> str | None:
    """The `backbone.vgg_from` of the model with this card. None unless it is on a published VGG-16."""
    if card.get("backbone") != {"name": "vgg16", "own_weights": False}:
        return None
    return str(card["recipe"]["backbone"].get("vgg_from", "keras"))
