"""Trains the listener and the speaker, each by itself."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.pragmatic.artifacts import FittedLens, WordVectors
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage
from deixis.formats.errors import DeixisError
from deixis.formats.settings import Settings
from deixis.models.pragmatic.settings import ContextSpeakerSettings, ListenerSettings
from deixis.models.refexp.settings import LossSettings
from deixis.models.settings import TrainingSettings

if TYPE_CHECKING:
    from deixis.models.pragmatic.lens import Lens
    from deixis.models.training import Task


class _HeadTrainer(TrainingStage):
    records: Stage[Records]
    lens: Stage[FittedLens]
    training: TrainingSettings
    earlier: Stage[TrainedModel] | None = None

    @abstractmethod
    def task(self, context: Context, lens: "Lens") -> "Task": ...

    def train(self, context: Context, output: TrainedModel) -> None:
        import keras

        from deixis.models.pragmatic.storage import load_lens, save_head
        from deixis.models.training import train

        keras.utils.set_random_seed(self.training.seed)
        task = self.task(context, load_lens(context.get(self.lens).path))
        history, best_epoch = train(task, self.training, context.scratch, context.logs)
        save_head(task.model, output.path)
        output.write_summary(history=history, best_epoch=best_epoch)


class ListenerTrainer(_HeadTrainer):
    word_vectors: Stage[WordVectors]
    listener: ListenerSettings

    def task(self, context: Context, lens: "Lens") -> "Task":
        from deixis.models.pragmatic.batches import ListenerBatches
        from deixis.models.pragmatic.listener import Listener, listener_loss
        from deixis.models.pragmatic.storage import load_lens, load_listener
        from deixis.models.pragmatic.validation import ListenerValidation
        from deixis.models.token_ids import SPECIAL_TOKENS
        from deixis.models.training import Task
        from deixis.models.weights import copy_into_corner

        records, every_word = context.get(self.records), context.get(self.word_vectors).table
        listener = Listener(self.listener, len(SPECIAL_TOKENS) + len(lens.words))
        if self.earlier:
            folder = context.get(self.earlier).path
            old = load_listener(folder, load_lens(folder))
            _check_sizes("listener", old.settings, self.listener, "members", "width", "rounds")
            copy_into_corner(old.named_weights(), listener.named_weights())
        return Task(
            model=listener,
            loss=lambda batch, training: listener_loss(listener(batch, training=training), batch["target"]),
            batches=ListenerBatches(records.shards("train"), lens, self.training.batch_size, self.listener, every_word),
            validate=ListenerValidation(listener, lens, records.shards("val"), every_word),
        )


class SpeakerTrainer(_HeadTrainer):
    speaker: ContextSpeakerSettings
    loss: LossSettings

    def task(self, context: Context, lens: "Lens") -> "Task":
        from deixis.models.pragmatic.batches import SpeakerBatches
        from deixis.models.pragmatic.speaker import ContextSpeaker
        from deixis.models.pragmatic.storage import load_lens, load_speaker
        from deixis.models.pragmatic.validation import SpeakerValidation
        from deixis.models.refexp.losses import speaker_loss
        from deixis.models.training import Task
        from deixis.models.weights import copy_into_corner, start_unlikely

        records, speaker = context.get(self.records), ContextSpeaker(self.speaker, lens)
        if self.earlier:
            folder = context.get(self.earlier).path
            old = load_speaker(folder, load_lens(folder))
            _check_sizes("speaker", old.settings, self.speaker, "width")
            start_unlikely(speaker.next_word, old.next_word)
            copy_into_corner(old.named_weights(), speaker.named_weights())

        def loss(batch: dict[str, Any], training: bool) -> Any:
            return speaker_loss(speaker(batch, training=training), batch["is_real"], batch["tokens"], self.loss)

        batches = SpeakerBatches(records.shards("train"), lens, self.training.batch_size, self.loss)
        return Task(speaker, loss, batches, SpeakerValidation(speaker, records.shards("val")))


def _check_sizes(group: str, old: Settings, new: Settings, *keys: str) -> None:
    for key in keys:
        if (size := getattr(old, key)) != getattr(new, key):
            raise DeixisError(f"The model given to --init-from has another {key}. Add --set {group}.{key}={size}.")
