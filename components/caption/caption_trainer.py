"""Trains the multimodal unit on paired captions (Hendricks et al., section 4.4)."""

import shutil
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import Records, TrainedModel, Vocabulary
from deixis.components.caption.artifacts import Concepts
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage
from deixis.formats.dataset import Split
from deixis.models.backbones.settings import FINE_TUNED_WEIGHTS
from deixis.models.dcc.settings import CaptionerSettings

if TYPE_CHECKING:
    from deixis.models.dcc.captioner import Captioner


class CaptionTrainer(TrainingStage):
    concepts: Stage[Concepts]
    vocabulary: Stage[Vocabulary]
    classifier: Stage[TrainedModel]
    language: Stage[TrainedModel]
    paired: Stage[Records]
    width: int
    settings: CaptionerSettings
    for_delta: bool
    earlier: Stage[TrainedModel] | None

    def train(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.dcc.batches import paired_captions
        from deixis.models.lexicon import Lexicon
        from deixis.models.lstm import sentence_log_probs
        from deixis.models.training import History, Task, mean_loss, train

        captioner, records = self._initial(context), context.get(self.paired)
        lexicon = Lexicon(captioner.words)

        def loss(batch: dict[str, Any], training: bool) -> Any:
            return -sentence_log_probs(batch["tokens"], captioner(batch, training=training))

        def task(batch_size: int) -> Task:
            def batches(split: Split, seed: int) -> Any:
                return paired_captions(records.shards(split), captioner.feature_size, lexicon, batch_size, seed)

            return Task(captioner, loss, lambda seed: batches("train", seed), mean_loss(loss, batches("val", 0)))

        phases = {"joint": self.settings.training}
        if self.for_delta:
            phases = {"frozen": self.settings.delta_frozen, "joint": self.settings.delta_joint}
        captioner.classifier.trainable = captioner.language.trainable = False
        history: History = []
        for phase, settings in phases.items():
            captioner.language.next_word.trainable = phase == "joint"
            epochs, best = train(task(settings.batch_size), settings, context.scratch / phase, context.logs / phase)
            history, best_epoch = history + epochs, len(history) + best
        captioner.write(output.path)
        output.write_summary(history=history, best_epoch=best_epoch)
        for source in filter(None, (self.earlier, self.classifier)):
            if (weights := context.get(source).path / FINE_TUNED_WEIGHTS).exists():
                shutil.copyfile(weights, output.path / FINE_TUNED_WEIGHTS)

    def _initial(self, context: Context) -> "Captioner":
        import keras
        import numpy as np

        from deixis.models.dcc.captioner import CLASSIFIER_WEIGHTS, LANGUAGE_WEIGHTS, Captioner
        from deixis.models.token_ids import token_ids
        from deixis.models.weights import copy_into_corner, load_weights

        keras.utils.set_random_seed(self.settings.training.seed)
        words, concepts = context.get(self.vocabulary).words, context.get(self.concepts).concepts
        size = context.get(self.paired).summary["feature_size"]
        captioner = Captioner(words, concepts, size, self.width, self.settings.dropout)
        load_weights(captioner.classifier.named_weights(), context.get(self.classifier).path / CLASSIFIER_WEIGHTS)
        load_weights(captioner.language.named_weights(), context.get(self.language).path / LANGUAGE_WEIGHTS)
        kernel, columns = np.zeros(captioner.image_words.kernel.shape), token_ids(words)
        for row, concept in enumerate(concepts):
            if not concept.is_new:
                kernel[row, [columns[form] for form in concept.forms]] = self.settings.own_word_weight
        captioner.image_words.kernel.assign(kernel)
        if self.earlier:
            earlier = Captioner.read(context.get(self.earlier).path)
            copy_into_corner(earlier.multimodal_weights(), captioner.multimodal_weights())
        return captioner
