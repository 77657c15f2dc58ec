"""Gives the captioner its new words."""

import shutil

from deixis.components.artifacts import TrainedModel
from deixis.components.caption.artifacts import Sources
from deixis.components.stage import Context, Stage
from deixis.models.backbones.settings import FINE_TUNED_WEIGHTS
from deixis.models.dcc.settings import TransferSettings


class Transferrer(Stage[TrainedModel]):
    produces = TrainedModel
    sources: Stage[Sources]
    captioner: Stage[TrainedModel]
    language: Stage[TrainedModel]
    settings: TransferSettings

    def run(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.dcc.captioner import LANGUAGE_WEIGHTS, Captioner
        from deixis.models.dcc.language_model import LanguageModel
        from deixis.models.dcc.teaching import transfer_words
        from deixis.models.weights import load_weights

        trained = context.get(self.captioner).path
        captioner = Captioner.read(trained)
        pretrained = LanguageModel(captioner.language.embedding.input_dim, captioner.language.width)
        load_weights(pretrained.named_weights(), context.get(self.language).path / LANGUAGE_WEIGHTS)
        sources = {pair["word"]: pair["source"] for pair in context.get(self.sources).summary["pairs"]}
        transfer_words(captioner, pretrained, sources, self.settings)
        captioner.write(output.path)
        if (trained / FINE_TUNED_WEIGHTS).exists():
            shutil.copyfile(trained / FINE_TUNED_WEIGHTS, output.path / FINE_TUNED_WEIGHTS)
