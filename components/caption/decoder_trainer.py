"""Trains the decoder on the paired captions and on synthetic pairs made from the unpaired text."""

from typing import TYPE_CHECKING, Any

import numpy as np

from deixis.components.artifacts import Examples, TrainedModel, Vocabulary
from deixis.components.caption.artifacts import Concepts, Corpus, Tags
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage
from deixis.formats.dataset import Split
from deixis.formats.errors import DeixisError
from deixis.models.constrained.settings import DecoderSettings

if TYPE_CHECKING:
    from deixis.models.constrained.decoder import Decoder


class DecoderTrainer(TrainingStage):
    concepts: Stage[Concepts]
    vocabulary: Stage[Vocabulary]
    tags: Stage[Tags]
    paired: Stage[Examples]
    corpus: Stage[Corpus]
    earlier: Stage[TrainedModel] | None
    settings: DecoderSettings

    def train(self, context: Context, output: TrainedModel) -> None:
        import keras
        import tensorflow as tf
        from scipy.special import expit

        from deixis.models.constrained.batches import TAG_NOISE, Pairs
        from deixis.models.dcc.batches import unpaired_sentences
        from deixis.models.lstm import sentence_log_probs
        from deixis.models.training import Task, mean_loss, train

        settings, size = self.settings, self.settings.training.batch_size
        keras.utils.set_random_seed(settings.training.seed)
        with np.load(context.get(self.tags).file) as file:
            tags = dict(file)
        decoder = self._decoder(context, expit(tags["train_logits"]).mean(axis=0))
        pairs, shards = Pairs(decoder), context.get(self.corpus).shards

        def captions(split: Split) -> list[tuple[int, str]]:
            rows = {digest: row for row, digest in enumerate(tags[f"{split}_digests"])}
            photos = (photo for photo in context.get(self.paired).photos(split) if photo.digest in rows)
            return [(rows[photo.digest], caption.text) for photo in photos for caption in photo.captions]

        paired, share = captions("train"), settings.paired_share
        if steps := settings.training.steps_per_epoch:
            share = min(share, settings.paired_passes * len(paired) / (steps * settings.training.epochs * size))

        def batches(seed: int) -> Any:
            real = pairs.real(paired, tags["train_logits"], size, seed, TAG_NOISE)
            sentences = unpaired_sentences(shards, pairs.lexicon, settings.max_words, size, seed).repeat()
            synthetic = pairs.synthetic(sentences, tags["train_logits"], tags["floors"], seed)
            return tf.data.Dataset.sample_from_datasets([real, synthetic], [share, 1 - share], seed, True)

        def loss(batch: dict[str, Any], training: bool) -> Any:
            return -sentence_log_probs(batch["tokens"], decoder(batch, training=training))

        val = pairs.real(captions("val"), tags["val_logits"], size, seed=0, noise=0)
        task = Task(model=decoder, loss=loss, batches=batches, validate=mean_loss(loss, val))
        history, best_epoch = train(task, settings.training, context.scratch, context.logs)
        decoder.write(output.path)
        output.write_summary(history=history, best_epoch=best_epoch)

    def _decoder(self, context: Context, base_rates: np.ndarray) -> "Decoder":
        from deixis.models.constrained.decoder import Decoder
        from deixis.models.weights import copy_into_corner

        # A concept of several words adds each of them, which may be there already.
        words = list(dict.fromkeys(context.get(self.vocabulary).words))
        decoder = Decoder(words, context.get(self.concepts).concepts, self.settings.width, self.settings.dropout)
        decoder.base_rates.assign(base_rates)
        if self.earlier:
            earlier = Decoder.read(context.get(self.earlier).path)
            if earlier.width != decoder.width:
                raise DeixisError(
                    f"The model given to --init-from has another width. Add --set decoder.width={earlier.width}."
                )
            decoder.scene.kernel.assign(np.zeros(decoder.scene.kernel.shape))
            decoder.word_bias.assign(np.full(decoder.size, earlier.word_bias.numpy().min()))
            copy_into_corner(earlier.named_weights(), decoder.named_weights())
        return decoder
