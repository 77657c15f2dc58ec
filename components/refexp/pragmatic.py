"""The stages that make the pragmatic heads: word vectors, their PCA whitening, the listener and the speaker."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import Examples, Records, TrainedModel, Vocabulary
from deixis.components.examples import check_splits, sentences_of
from deixis.components.stage import Artifact, Context, Stage
from deixis.components.training import TrainingStage, check_sizes
from deixis.data.language.words import nouns_of
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.few_shot.background import BackgroundSampler
from deixis.models.few_shot.known import KnownWords
from deixis.models.refexp.listeners.settings import ContextSpeakerSettings, ListenerSettings
from deixis.models.refexp.mmi.settings import LossSettings
from deixis.models.settings import TrainingSettings

if TYPE_CHECKING:
    from deixis.models.refexp.listeners.whitening import Whitening
    from deixis.models.training.loop import Task


class EncodedWords(Artifact):
    """The text tower's vector of every word in `train` and `val`."""

    @property
    def table(self) -> KnownWords:
        return KnownWords.read(self.path)


class FittedWhitening(Artifact):
    """The frozen part of the heads, with the statistics that teaching needs."""


class WordEmbedder(Stage[EncodedWords]):
    """The `train` and `val` sentences, to the text tower's unit vector of each of their V words, [V, D]."""

    kind = "word_reader"
    produces = EncodedWords
    examples: Stage[Examples]
    backbone: ImageTextSettings

    def run(self, context: Context, output: EncodedWords) -> None:
        from deixis.beam_jobs.features import embed_words
        from deixis.preprocessing.tokens import with_words

        context.watch(self.backbone.own_weights)
        examples = context.get(self.examples)
        seen, categories = set[str](), set[str]()
        photos = (photo for photo in examples.photos() if photo.split != "test")
        for photo, said in with_words(photos, lambda photo: " ".join(each.text for each in sentences_of(photo))):
            seen.update(said)
            categories.update(region.category for region in photo.regions)
        words = sorted(seen)
        vectors = embed_words(words, self.backbone, context.scratch, context.beam_options)
        KnownWords(words, vectors, sorted(nouns_of(categories).intersection(words))).write(output.path)


class WhiteningFitter(Stage[FittedWhitening]):
    """Box features and word vectors, to the PCA whitening [D, 48] of each, and the background that teaching needs."""

    kind = "lens_fitter"
    produces = FittedWhitening
    records: Stage[Records]
    vocabulary: Stage[Vocabulary]
    word_vectors: Stage[EncodedWords]
    earlier: Stage[TrainedModel] | None = None
    """Its heads depend on its whitening, which therefore only gains words."""

    def run(self, context: Context, output: FittedWhitening) -> None:
        from deixis.models.refexp.listeners.storage import load_whitening, save_whitening
        from deixis.models.refexp.listeners.whitening import Whitening

        records, every_word = context.get(self.records), context.get(self.word_vectors).table
        check_splits(records.counts)
        words, rows = context.get(self.vocabulary).words, {word: row for row, word in enumerate(every_word.words)}
        kinds = [word for word in words if word in every_word.kinds]
        known = KnownWords(words, every_word.vectors[[rows[word] for word in words]], kinds)
        if self.earlier:
            whitening = load_whitening(context.get(self.earlier).path, added=known)
            output.gather(context.get(self.earlier), pattern="taught_*")
        else:
            whitening = Whitening(known.words, known.vectors, known.kinds)
            whitening.fit(record.box_features for record in records.read("train"))
        save_whitening(whitening, output.path)

        background = BackgroundSampler()
        for record in records.read("train"):
            background.add(record.photo_features[None, : whitening.width], record.photo.digest)
            background.add(record.box_features[:, : whitening.width], record.photo.digest)
        background.write(output.path)


class _HeadTrainer(TrainingStage):
    records: Stage[Records]
    whitening: Stage[FittedWhitening]
    training: TrainingSettings
    earlier: Stage[TrainedModel] | None = None

    @abstractmethod
    def task(self, context: Context, whitening: "Whitening") -> "Task": ...

    def train(self, context: Context, output: TrainedModel) -> None:
        import keras

        from deixis.models.refexp.listeners.storage import load_whitening, save_head

        keras.utils.set_random_seed(self.training.seed)
        task = self.task(context, load_whitening(context.get(self.whitening).path))
        self.fit(task, self.training, context, output)
        save_head(task.model, output.path)


class ListenerTrainer(_HeadTrainer):
    """Records, to an ensemble of listeners, which give p(R|S,I) over a photo's N boxes."""

    word_vectors: Stage[EncodedWords]
    listener: ListenerSettings

    def task(self, context: Context, whitening: "Whitening") -> "Task":
        from deixis.models.refexp.listeners.listener import Listener, listener_loss
        from deixis.models.refexp.listeners.storage import load_listener, load_whitening
        from deixis.models.refexp.listeners.training import ListenerBatches, ListenerValidation
        from deixis.models.token_ids import SPECIAL_TOKENS
        from deixis.models.training.loop import Task
        from deixis.models.weights import copy_into_corner

        records, every_word = context.get(self.records), context.get(self.word_vectors).table
        listener = Listener(self.listener, len(SPECIAL_TOKENS) + len(whitening.words))
        if self.earlier:
            folder = context.get(self.earlier).path
            old = load_listener(folder, load_whitening(folder))
            check_sizes("listener", old.settings, self.listener, "members", "width", "rounds")
            copy_into_corner(old.named_weights(), listener.named_weights())
        return Task(
            model=listener,
            loss=lambda batch, training: listener_loss(listener(batch, training=training), batch["target"]),
            batches=ListenerBatches(
                records.shards("train"), whitening, self.training.batch_size, self.listener, every_word
            ),
            validate=ListenerValidation(listener, whitening, records.shards("val"), every_word),
        )


class SpeakerTrainer(_HeadTrainer):
    """Records, to a speaker, which gives p(S|R,I) for a box among its rivals."""

    speaker: ContextSpeakerSettings
    loss: LossSettings

    def task(self, context: Context, whitening: "Whitening") -> "Task":
        from deixis.models.refexp.listeners.speaker import ContextSpeaker
        from deixis.models.refexp.listeners.storage import load_speaker, load_whitening
        from deixis.models.refexp.listeners.training import ContextSpeakerBatches, SpeakerValidation
        from deixis.models.refexp.mmi.speaker import speaker_loss
        from deixis.models.training.loop import Task
        from deixis.models.weights import copy_into_corner, start_unlikely

        records, speaker = context.get(self.records), ContextSpeaker(self.speaker, whitening)
        if self.earlier:
            folder = context.get(self.earlier).path
            old = load_speaker(folder, load_whitening(folder))
            check_sizes("speaker", old.settings, self.speaker, "width")
            start_unlikely(speaker.next_word, old.next_word)
            copy_into_corner(old.named_weights(), speaker.named_weights())

        def loss(batch: dict[str, Any], training: bool) -> Any:
            return speaker_loss(speaker(batch, training=training), batch["is_real"], batch["tokens"], self.loss)

        batches = ContextSpeakerBatches(records.shards("train"), whitening, self.training.batch_size, self.loss)
        return Task(speaker, loss, batches, SpeakerValidation(speaker, records.shards("val")))
