"""Takes the Keras weights out of an earlier export, to train further."""

from pathlib import Path

from deixis.components.artifacts import TrainedModel
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.storage import copy_folder
from deixis.models.encoders.settings import BackboneSettings, SiglipSettings
from deixis.serving.export.card import TRAINED_WEIGHTS, read_card


class Importer(Stage[TrainedModel]):
    produces = TrainedModel
    model: Path
    task: str
    backbone: BackboneSettings | SiglipSettings

    def run(self, context: Context, output: TrainedModel) -> None:
        card = read_card(self.model)
        if card.get("task") != self.task:
            raise DeixisError(f"{self.model} is not a {self.task} model of deixis, so --init-from can't use it.")
        if (trained_on := card["backbone"]["name"]) != self.backbone.name:
            is_other_method = "siglip" in (trained_on, self.backbone.name)
            mend = "Use the recipe that made it" if is_other_method else f"Add --set backbone.name={trained_on}"
            raise DeixisError(f"{self.model} was trained on {trained_on}. {mend}.")
        if card["backbone"]["own_weights"] and not self.backbone.own_weights:
            raise DeixisError(f"{self.model} was trained on its own backbone weights. Add --set backbone.weights=FILE.")
        context.watch(*(self.model / TRAINED_WEIGHTS).iterdir())
        copy_folder(self.model / TRAINED_WEIGHTS, output.path)
