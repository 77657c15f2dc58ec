"""The Deep Compositional Captioner's stages (Hendricks et al.): training its three parts, and transfer to new words."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import (
    Concepts,
    Corpus,
    Examples,
    Records,
    Sources,
    TrainedModel,
    Vocabulary,
    WordVectors,
)
from deixis.components.caption.concepts import check_chosen
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage, check_sizes
from deixis.core.errors import DeixisError
from deixis.data.dataset import Photo, Split
from deixis.models.caption.dcc.settings import (
    CaptionerSettings,
    ClassifierSettings,
    LanguageModelSettings,
    TransferSettings,
)
from deixis.models.encoders.settings import FINE_TUNED_WEIGHTS, BackboneSettings

if TYPE_CHECKING:
    from deixis.models.caption.dcc.model import Captioner, LexicalClassifier


class _BaseClassifierTrainer(TrainingStage):
    concepts: Stage[Concepts]
    backbone: BackboneSettings
    settings: ClassifierSettings
    earlier: Stage[TrainedModel] | None

    def _initial(self, context: Context) -> "LexicalClassifier":
        import keras

        from deixis.models.caption.dcc.model import Captioner, LexicalClassifier
        from deixis.models.weights import copy_into_corner

        keras.utils.set_random_seed(self.settings.training.seed)
        count = len(context.get(self.concepts).concepts)
        classifier = LexicalClassifier(self.backbone.architecture.feature_size, count, self.settings.dropout)
        if self.earlier:
            earlier = Captioner.read(context.get(self.earlier).path).classifier
            copy_into_corner(earlier.named_weights(), classifier.named_weights())
        return classifier

    def _fit(self, context: Context, output: TrainedModel, model: Any, batches: Callable[[Split, int], Any]) -> None:
        """`model` takes a batch's `inputs` to logits; `batches` takes a split and a seed."""
        from deixis.models.caption.dcc.model import CLASSIFIER_WEIGHTS, concept_loss
        from deixis.models.training.loop import Task, mean_loss
        from deixis.models.weights import save_weights

        def loss(batch: dict[str, Any], training: bool) -> Any:
            return concept_loss(model(batch["inputs"], training=training), batch["labels"], batch["is_known"])

        task = Task(model, loss, lambda seed: batches("train", seed), mean_loss(loss, batches("val", 0)))
        self.fit(task, self.settings.training, context, output)
        save_weights(model.named_weights(), output.path / CLASSIFIER_WEIGHTS)


class ClassifierTrainer(_BaseClassifierTrainer):
    """Records with photo features [D], to the lexical classifier, which gives logits [C] of the C concepts."""

    records: tuple[Stage[Records], ...]

    def train(self, context: Context, output: TrainedModel) -> None:
        from deixis.data.stored.records import read_records
        from deixis.models.caption.dcc.batches import ConceptLabeller, labelled_features
        from deixis.models.weights import Moments

        sources = [context.get(records) for records in self.records]
        shards = {split: [shard for source in sources for shard in source.shards(split)] for split in ("train", "val")}
        label, size = ConceptLabeller(context.get(self.concepts).concepts), self.backbone.architecture.feature_size

        def batches(split: Split, seed: int) -> Any:
            return labelled_features(shards[split], size, label, self.settings.training.batch_size, seed)

        classifier = self._initial(context)
        if not self.earlier:
            moments = Moments()
            for record in read_records(shards["train"]):
                moments.add(record.photo_features[None])
            moments.assign_to(classifier.feature_mean, classifier.feature_scale)
        classifier.start_at_base_rates(batches("train", 0))
        self._fit(context, output, classifier, batches)


class FineTuner(_BaseClassifierTrainer):
    """Photos' pixels, to the lexical classifier and the weights of its CNN, trained together."""

    examples: tuple[Stage[Examples], ...]

    def train(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.caption.dcc.batches import ConceptLabeller, labelled_pixels
        from deixis.models.caption.dcc.model import PixelClassifier
        from deixis.models.encoders.cnn import Backbone

        sources = [context.get(examples) for examples in self.examples]

        def photos(split: Split) -> Iterator[Photo]:
            return (photo for source in sources for photo in source.photos(split))

        if clip := next((photo for photo in photos("train") if photo.is_clip), None):
            raise DeixisError(
                f"{clip.path} is a clip, and the CNN is fine-tuned only on photos, as in the paper. "
                "Use --set classifier.fine_tune=false."
            )
        context.watch(self.backbone.weights)
        backbone = Backbone(context.get(self.earlier).backbone(self.backbone) if self.earlier else self.backbone)
        label = ConceptLabeller(context.get(self.concepts).concepts)

        def batches(split: Split, seed: int) -> Any:
            return labelled_pixels(lambda: photos(split), label, self.settings.training.batch_size, seed)

        model = PixelClassifier(backbone.network, self._initial(context))
        self._fit(context, output, model, batches)
        backbone.save_weights(output.path / FINE_TUNED_WEIGHTS)


class LanguageTrainer(TrainingStage):
    """The unpaired corpus, to a language model, which gives logits [V] of the next word."""

    corpus: Stage[Corpus]
    vocabulary: Stage[Vocabulary]
    examples: Stage[Examples]
    """Its `val` captions choose the epoch."""
    settings: LanguageModelSettings
    earlier: Stage[TrainedModel] | None

    def train(self, context: Context, output: TrainedModel) -> None:
        import keras
        import tensorflow as tf

        from deixis.models.caption.dcc.batches import unpaired_sentences
        from deixis.models.caption.dcc.model import LANGUAGE_WEIGHTS, Captioner, LanguageModel
        from deixis.models.layers import sentence_log_probs
        from deixis.models.lexicon import Lexicon, batch_sentences
        from deixis.models.training.loop import Task, mean_loss
        from deixis.models.weights import copy_into_corner, save_weights, start_unlikely

        settings, corpus = self.settings, context.get(self.corpus)
        keras.utils.set_random_seed(settings.training.seed)
        lexicon = Lexicon(context.get(self.vocabulary).words)
        model = LanguageModel(lexicon.size, settings.width, settings.dropout)
        if self.earlier:
            earlier = Captioner.read(context.get(self.earlier).path).language
            check_sizes("language_model", earlier, settings, "width")
            start_unlikely(model.next_word, earlier.next_word)
            copy_into_corner(earlier.named_weights(), model.named_weights())

        def loss(batch: dict[str, Any], training: bool) -> Any:
            return -sentence_log_probs(batch["tokens"], model(batch["tokens"], training=training))

        size = settings.training.batch_size
        texts = [caption.text for photo in context.get(self.examples).photos("val") for caption in photo.captions]
        val = tf.data.Dataset.from_tensor_slices({"tokens": lexicon.encode(tf.constant(texts))})
        task = Task(
            model=model,
            loss=loss,
            batches=lambda seed: unpaired_sentences(corpus.shards, lexicon, settings.max_words, size, seed),
            validate=mean_loss(loss, batch_sentences(val, size, seed=0)),
        )
        self.fit(task, settings.training, context, output)
        save_weights(model.named_weights(), output.path / LANGUAGE_WEIGHTS)


class CaptionTrainer(TrainingStage):
    """The classifier, language model and paired captions, to a captioner with its multimodal unit (equation 1)."""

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
        from deixis.models.caption.dcc.batches import paired_captions
        from deixis.models.layers import sentence_log_probs
        from deixis.models.lexicon import Lexicon
        from deixis.models.training.loop import History, Task, mean_loss, train_task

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
            epochs, best = train_task(
                task(settings.batch_size), settings, context.scratch / phase, context.logs / phase
            )
            history, best_epoch = history + epochs, len(history) + best
        captioner.write(output.path)
        output.write_summary(history=history, best_epoch=best_epoch)
        output.gather(*map(context.get, filter(None, (self.earlier, self.classifier))), pattern=FINE_TUNED_WEIGHTS)

    def _initial(self, context: Context) -> "Captioner":
        import keras
        import numpy as np

        from deixis.models.caption.dcc.model import CLASSIFIER_WEIGHTS, LANGUAGE_WEIGHTS, Captioner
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


class SourcePicker(Stage[Sources]):
    """Concepts and word vectors, to each new word's source: the user's choice, or the known word nearest by cosine."""

    produces = Sources
    concepts: Stage[Concepts]
    vectors: Stage[WordVectors]
    chosen: dict[str, str]
    """The user's own pairs."""

    def run(self, context: Context, output: Sources) -> None:
        mined, vectors = context.get(self.concepts), context.get(self.vectors).load()
        paired_words = set(mined.summary["paired_words"])
        known = [concept.word for concept in mined.concepts if not concept.is_new and concept.word in paired_words]
        new = [concept.word for concept in mined.new]
        check_chosen(self.chosen, new, known)
        if several := [word for word in new if " " in word]:
            raise DeixisError(f"{', '.join(map(repr, several))} must be one word. Rename the folder.")
        candidates = [word for word in known if word in vectors]
        if lacking := [word for word in new if word not in self.chosen and not (word in vectors and candidates)]:
            raise DeixisError(
                f"There is no word vector for {', '.join(lacking)}: the unpaired text hardly uses it.\n"
                f"Add sentences with --text, or name a known word that is like it: --set sources.{lacking[0]}=WORD."
            )
        nearest = {word: _nearest(word, candidates, vectors) for word in new if word not in self.chosen}
        output.write({word: nearest.get(word) or (self.chosen[word], None) for word in new})


def _nearest(word: str, candidates: list[str], vectors: Any) -> tuple[str, float]:
    source = vectors.most_similar_to_given(word, candidates)
    return source, float(vectors.similarity(word, source))


class Transferrer(Stage[TrainedModel]):
    """A captioner and the sources, to the captioner with each source's weights lent to its new word."""

    produces = TrainedModel
    sources: Stage[Sources]
    captioner: Stage[TrainedModel]
    language: Stage[TrainedModel]
    settings: TransferSettings

    def run(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.caption.dcc.model import LANGUAGE_WEIGHTS, Captioner, LanguageModel
        from deixis.models.caption.dcc.transfer import transfer_words
        from deixis.models.weights import load_weights

        captioner = Captioner.read(context.get(self.captioner).path)
        pretrained = LanguageModel(captioner.language.embedding.input_dim, captioner.language.width)
        load_weights(pretrained.named_weights(), context.get(self.language).path / LANGUAGE_WEIGHTS)
        sources = {pair["word"]: pair["source"] for pair in context.get(self.sources).summary["pairs"]}
        transfer_words(captioner, pretrained, sources, self.settings)
        captioner.write(output.path)
        output.gather(context.get(self.captioner), pattern=FINE_TUNED_WEIGHTS)
