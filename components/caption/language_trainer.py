"""Pretrains the language model on unpaired text."""

from typing import Any

from deixis.components.artifacts import Examples, TrainedModel, Vocabulary
from deixis.components.caption.artifacts import Corpus
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage
from deixis.formats.errors import DeixisError
from deixis.models.dcc.settings import LanguageModelSettings


class LanguageTrainer(TrainingStage):
    corpus: Stage[Corpus]
    vocabulary: Stage[Vocabulary]
    examples: Stage[Examples]
    """Its `val` captions choose the epoch."""
    settings: LanguageModelSettings
    earlier: Stage[TrainedModel] | None

    def train(self, context: Context, output: TrainedModel) -> None:
        import keras
        import tensorflow as tf

        from deixis.models.batching import batch_sentences
        from deixis.models.dcc.batches import unpaired_sentences
        from deixis.models.dcc.captioner import LANGUAGE_WEIGHTS, Captioner
        from deixis.models.dcc.language_model import LanguageModel
        from deixis.models.lexicon import Lexicon
        from deixis.models.lstm import sentence_log_probs
        from deixis.models.training import Task, mean_loss, train
        from deixis.models.weights import copy_into_corner, save_weights, start_unlikely

        settings, corpus = self.settings, context.get(self.corpus)
        keras.utils.set_random_seed(settings.training.seed)
        lexicon = Lexicon(context.get(self.vocabulary).words)
        model = LanguageModel(lexicon.size, settings.width, settings.dropout)
        if self.earlier:
            earlier = Captioner.read(context.get(self.earlier).path).language
            if earlier.width != settings.width:
                raise DeixisError(
                    f"The model given to --init-from has another width. Add --set language_model.width={earlier.width}."
                )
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
        history, best_epoch = train(task, settings.training, context.scratch, context.logs)
        save_weights(model.named_weights(), output.path / LANGUAGE_WEIGHTS)
        output.write_summary(history=history, best_epoch=best_epoch)
