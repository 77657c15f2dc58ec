"""Trains the speaker."""

from typing import TYPE_CHECKING

from deixis.components.artifacts import Records, TrainedModel, Vocabulary
from deixis.components.examples import check_splits
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage, check_sizes
from deixis.models.encoders.settings import BackboneSettings
from deixis.models.refexp.mmi.settings import LossSettings, SpeakerSettings
from deixis.models.settings import TrainingSettings

if TYPE_CHECKING:
    from deixis.models.refexp.mmi.speaker import Speaker


class Trainer(TrainingStage):
    """Records with features [N, D] and a vocabulary, to Mao et al.'s speaker at its best epoch on `val`."""

    records: Stage[Records]
    vocabulary: Stage[Vocabulary]
    backbone: BackboneSettings
    speaker: SpeakerSettings
    loss: LossSettings
    training: TrainingSettings
    earlier: Stage[TrainedModel] | None = None
    self_labelled: Stage[Records] | None = None

    def train(self, context: Context, output: TrainedModel) -> None:
        import keras

        from deixis.models.refexp.mmi.speaker import speaker_loss
        from deixis.models.refexp.mmi.storage import TrainedSpeaker
        from deixis.models.refexp.mmi.training import SpeakerBatches, Validation
        from deixis.models.training.loop import Task

        keras.utils.set_random_seed(self.training.seed)
        records = context.get(self.records)
        check_splits(records.counts)
        sources = [records, *([context.get(self.self_labelled)] if self.self_labelled else [])]
        shards = [shard for source in sources for shard in source.shards("train")]
        speaker, words = self._continued(context) if self.earlier else self._fresh(context)
        task = Task(
            model=speaker,
            loss=lambda batch, training: speaker_loss(
                speaker(batch, training=training), batch["is_real"], batch["tokens"], self.loss
            ),
            batches=SpeakerBatches(shards, speaker.feature_size, words, self.loss, self.training.batch_size),
            validate=Validation(speaker, words, records.shards("val")),
        )
        self.fit(task, self.training, context, output)
        TrainedSpeaker(speaker, words, self.loss, self.backbone.name).save(output.path)

    def _fresh(self, context: Context) -> tuple["Speaker", list[str]]:
        from deixis.models.encoders.cnn import Backbone
        from deixis.models.refexp.mmi.training import initial_speaker

        words, records = context.get(self.vocabulary).words, context.get(self.records)
        last_layer = Backbone(self.backbone).last_layer if self.backbone.name == "vgg16" else []
        size = records.summary["feature_size"]
        return initial_speaker(self.speaker, len(words), size, last_layer, records.shards("train")), words

    def _continued(self, context: Context) -> tuple["Speaker", list[str]]:
        from deixis.models.refexp.mmi.storage import TrainedSpeaker

        assert self.earlier is not None
        earlier = TrainedSpeaker.load(context.get(self.earlier).path)
        check_sizes("speaker", earlier.speaker.settings, self.speaker, "embedding_size", "hidden_size")
        words = list(dict.fromkeys([*earlier.words, *context.get(self.vocabulary).words]))
        return earlier.grown(words, self.speaker), words
