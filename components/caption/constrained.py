"""The stages that make the constrained captioner: its tagger, grammar and decoder, and the folder that joins them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from more_itertools import chunked

from deixis.components.artifacts import Concepts, Corpus, Examples, Records, Sources, Tags, TrainedModel, Vocabulary
from deixis.components.caption.concepts import check_chosen
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage, check_sizes
from deixis.data.dataset import Photo, Split
from deixis.data.language.words import Concept, article_of
from deixis.models.caption.constrained.grammar import Grammar, WordUsage
from deixis.models.caption.constrained.settings import DecoderSettings, TaggerSettings
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.few_shot.background import BackgroundSampler
from deixis.models.few_shot.known import KnownWords, prompt

if TYPE_CHECKING:
    from deixis.data.stored.records import Record
    from deixis.models.caption.constrained.decoder import Decoder
    from deixis.models.caption.constrained.tagger import Labelled

WEAK_DETECTIONS = (0.1, 0.5)
"""Quantiles of a concept's log-odds among the photos that show it."""


class TaggerTrainer(Stage[Tags]):
    """Records of labelled photos, to the tagger, and its log-odds [P, C] for the P photos of `train` and of `val`."""

    produces = Tags
    concepts: Stage[Concepts]
    records: Stage[Records]
    """As in Hendricks et al., photos whose captions are withheld still count as labelled."""
    folders: Stage[Records] | None
    earlier: Stage[TrainedModel] | None
    backbone: ImageTextSettings
    settings: TaggerSettings

    def run(self, context: Context, output: Tags) -> None:
        from deixis.data.stored.records import read_records
        from deixis.models.caption.constrained.tagger import Tagger, fit_tagger, shift_to_fit
        from deixis.models.encoders.cached import CachedEncoder

        concepts, records = context.get(self.concepts).concepts, context.get(self.records)
        texts = CachedEncoder(self.backbone).embed_texts([prompt(c.word) if c.plural else c.word for c in concepts])
        shards = records.shards("train") + (context.get(self.folders).shards("train") if self.folders else [])
        (train, digests), (val, val_digests) = (
            _label(read_records(some), concepts, texts) for some in (shards, records.shards("val"))
        )
        # Kernel, window weight and bias. An earlier tagger's concepts keep their rows.
        start = [np.zeros((0, texts.shape[1])), np.zeros(0), np.zeros(0)]
        if self.earlier:
            earlier = Tagger.read(context.get(self.earlier).path)
            start = [weight.numpy() for weight in (earlier.kernel, earlier.window_weight, earlier.bias)]
        fit = fit_tagger(train, texts, self.settings.ridge, train.logits(*start))
        kernel, window_weight, bias = weights = [fit.kernel, fit.window_weight, fit.bias]
        for weight, old in zip(weights, start, strict=True):
            weight[: len(old)] += old

        # The share of training photos that show a new word depends on how many were gathered for it.
        is_new = np.array([concept.is_new for concept in concepts])
        shift = np.zeros(len(concepts))
        if val.labels[:, is_new].any():
            shift[is_new] = shift_to_fit(val.logits(*weights)[:, is_new], val.labels[:, is_new])
        Tagger(texts, kernel, window_weight, bias + shift).write(output.path)
        logits = fit.left_out + shift
        floors = [
            np.quantile(column[shown] if shown.any() else column.max(), WEAK_DETECTIONS)
            for column, shown in zip(logits.T, train.labels.T, strict=True)
        ]
        np.savez(
            output.file,
            train_digests=digests,
            train_logits=logits.astype(np.float32),
            val_digests=val_digests,
            val_logits=(val.logits(*weights) + shift).astype(np.float32),
            floors=np.array(floors, np.float32).T,
        )
        background = BackgroundSampler()
        for row in np.flatnonzero(train.is_captioned):
            background.add(train.vectors[row, None], digests[row])
        background.write(output.path)


def _label(records: Iterable["Record"], concepts: Sequence[Concept], texts: np.ndarray) -> tuple["Labelled", list[str]]:
    """Also returns the photos' digests. The windows' vectors, which are most of a record, are not kept."""
    from deixis.models.caption.constrained.tagger import Labelled, window_similarities

    digests, is_captioned, similarities, labels = [], [], [], []
    for some in chunked(records, 256):
        photos = [record.photo for record in some]
        digests += [photo.digest for photo in photos]
        is_captioned += [not photo.word for photo in photos]
        similarities.append(window_similarities(np.stack([record.photo_features for record in some]), texts))
        labels.append(shown_in(photos, concepts))
    vectors, best_windows = map(np.concatenate, zip(*similarities, strict=True))
    return Labelled(vectors, best_windows, np.concatenate(labels), np.array(is_captioned)), digests


def shown_in(photos: Sequence[Photo], concepts: Sequence[Concept]) -> np.ndarray:
    """bool [P, C]: whether a photo's folder, or any of its captions, names each concept."""
    from deixis.preprocessing.tokens import tokenize_all

    rows = {name: row for row, concept in enumerate(concepts) for name in concept.names}
    longest = max(name.count(" ") for name in rows) + 1
    labels = np.zeros((len(photos), len(concepts)), bool)
    for index, words in enumerate(tokenize_all([" ".join(c.text for c in photo.captions) for photo in photos])):
        phrases = (" ".join(words[start : start + 1 + more]) for start in range(len(words)) for more in range(longest))
        labels[index, [rows[name] for name in chain([photos[index].word], phrases) if name in rows]] = True
    return labels


SENTENCES_COUNTED = 100_000
"""Of each of the paired and the unpaired text."""
FAMILIAR = 1 / 2_000
"""A new word that the unpaired text has in this share of its sentences, and 10 times, needs no source."""


class GrammarMiner(Stage[Sources]):
    """The text, to a source for each new word that it hardly uses, with the `Grammar` and the `KnownWords`."""

    produces = Sources
    concepts: Stage[Concepts]
    vocabulary: Stage[Vocabulary]
    tags: Stage[Tags]
    paired: Stage[Examples]
    corpus: Stage[Corpus]
    earlier: Stage[TrainedModel] | None
    chosen: dict[str, str]
    """The user's own pairs."""

    def run(self, context: Context, output: Sources) -> None:
        from deixis.models.caption.constrained.tagger import Tagger

        concepts, corpus = context.get(self.concepts).concepts, context.get(self.corpus)
        texts = Tagger.read(context.get(self.tags).path).texts.numpy()
        vectors = {concept.word: text for concept, text in zip(concepts, texts, strict=True)}
        usage = WordUsage(self._sample(context))
        before = Grammar([], [], {})
        old_kinds: list[str] = []
        if self.earlier:
            before = Grammar.read(context.get(self.earlier).path)
            old_kinds = KnownWords.read(context.get(self.earlier).path).kinds

        new = [concept.word for concept in concepts if concept.is_new]
        known = [concept for concept in concepts if concept.word not in (*new, *before.sources)]
        nouns = [concept for concept in known if concept.plural]
        binding = sorted({*usage.binding(concept for concept in concepts if concept.plural), *before.binding})
        kinds = [word for word in dict.fromkeys(old_kinds + usage.kinds(nouns)) if word not in (*binding, *new)]
        words = [concept.word for concept in known]
        known_words = KnownWords(words, texts[[concept in known for concept in concepts]], kinds or words)
        known_words.write(output.path)

        check_chosen(self.chosen, new, words)
        least = max(FAMILIAR * min(corpus.summary["sentences"], SENTENCES_COUNTED), 10)
        pairs: dict[str, tuple[str, float | None]] = {}
        for word in new:
            if word in self.chosen:
                pairs[word] = self.chosen[word], None
            elif usage.counts[word] < least:
                source = known_words.kind_like(vectors[word])
                pairs[word] = source, float(vectors[word] @ vectors[source])
        output.write(pairs)

        sources = {word: source for word, source in before.sources.items() if usage.counts[word] < least}
        sources |= {word: source for word, (source, _) in pairs.items()}
        spoken = dict.fromkeys([*context.get(self.vocabulary).words, *vectors])
        Grammar([word for word in spoken if article_of(word) == "an"], binding, sources).write(output.path)

    def _sample(self, context: Context) -> Iterator[list[str]]:
        """The words of the first paired captions, and of unpaired sentences evenly spread over the corpus."""
        from deixis.preprocessing.tokens import tokenize_all

        corpus = context.get(self.corpus)
        captions = (caption.text for photo in context.get(self.paired).photos("train") for caption in photo.captions)
        yield from tokenize_all(list(islice(captions, SENTENCES_COUNTED)))
        yield from islice(corpus.sentences(), 0, None, -(-corpus.summary["sentences"] // SENTENCES_COUNTED))


class DecoderTrainer(TrainingStage):
    """Paired captions with their tags [C], and unpaired sentences with borrowed tags, to the decoder."""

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

        from deixis.models.caption.constrained.batches import TAG_NOISE, DecoderBatches
        from deixis.models.caption.dcc.batches import unpaired_sentences
        from deixis.models.layers import sentence_log_probs
        from deixis.models.training.loop import Task, mean_loss

        settings, size = self.settings, self.settings.training.batch_size
        keras.utils.set_random_seed(settings.training.seed)
        with np.load(context.get(self.tags).file) as file:
            tags = dict(file)
        decoder = self._decoder(context, expit(tags["train_logits"]).mean(axis=0))
        pairs, shards = DecoderBatches(decoder), context.get(self.corpus).shards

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
        self.fit(Task(decoder, loss, batches, mean_loss(loss, val)), settings.training, context, output)
        decoder.write(output.path)

    def _decoder(self, context: Context, base_rates: np.ndarray) -> "Decoder":
        from deixis.models.caption.constrained.decoder import Decoder
        from deixis.models.weights import copy_into_corner

        # A concept of several words adds each of them, which may be there already.
        words = list(dict.fromkeys(context.get(self.vocabulary).words))
        decoder = Decoder(words, context.get(self.concepts).concepts, self.settings.width, self.settings.dropout)
        decoder.base_rates.assign(base_rates)
        if self.earlier:
            earlier = Decoder.read(context.get(self.earlier).path)
            check_sizes("decoder", earlier, decoder, "width")
            decoder.scene.kernel.assign(np.zeros(decoder.scene.kernel.shape))
            decoder.word_bias.assign(np.full(decoder.size, earlier.word_bias.numpy().min()))
            copy_into_corner(earlier.named_weights(), decoder.named_weights())
        return decoder


class Assembler(Stage[TrainedModel]):
    """The tagger, grammar and decoder, to one folder, with any words that an earlier model was taught."""

    produces = TrainedModel
    tags: Stage[Tags]
    decoder: Stage[TrainedModel]
    grammar: Stage[Sources]
    earlier: Stage[TrainedModel] | None

    def run(self, context: Context, output: TrainedModel) -> None:
        tags, decoder = context.get(self.tags), context.get(self.decoder)
        output.gather(tags, pattern="*.safetensors")
        output.gather(decoder, context.get(self.grammar))
        if self.earlier:
            output.gather(context.get(self.earlier), pattern="taught_*")
        output.write_summary(**decoder.summary)
