"""The stages on unpaired text: tokenising it, the captioner's vocabulary, and word vectors."""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from deixis.components.artifacts import Concepts, Corpus, Examples, TrainedModel, Vocabulary, WordVectors
from deixis.components.examples import write_training_text
from deixis.components.stage import Context, Stage
from deixis.components.vocabulary import VocabularySettings
from deixis.core.errors import DeixisError
from deixis.core.files import local_copy, read_stored
from deixis.core.progress import progress, say
from deixis.data.reading.corpus import list_corpus_files
from deixis.models.caption.dcc.settings import WordVectorSettings


class TextGen(Stage[Corpus]):
    """Files of one sentence a line, to shards of tokenised sentences.

    Without `text`, the training captions stand in, apart from their photos, as in the paper's table 1.
    """

    produces = Corpus
    text: Path | None
    examples: Stage[Examples] | None
    keep_every: int
    max_words: int
    """The longest sentence that the language model is trained on."""
    max_words_key: str = "language_model.max_words"

    def run(self, context: Context, output: Corpus) -> None:
        from deixis.beam_jobs.text import shard_text

        if self.text:
            files = list_corpus_files(self.text)
            context.watch(self.text, *files, *(file.parent for file in files if file != self.text))
        else:
            assert self.examples is not None
            files = [write_training_text(context.get(self.examples), context.scratch)]
        sentences = shard_text(files, output.path, self.keep_every, context.scratch, context.beam_options)
        if not sentences:
            raise DeixisError(f"{self.text} holds no sentence. Give --text files with one sentence a line.")
        if all(len(words) > self.max_words for words in output.sentences()):
            raise DeixisError(
                f"Every unpaired sentence has more than {self.max_words} words. "
                f"Put one sentence on a line, or raise {self.max_words_key}."
            )
        say(f"  {sentences:,} sentences")
        output.write_summary(sentences=sentences)


class CaptionVocabularySettings(VocabularySettings):
    """Which words a captioner knows."""

    fill_to: PositiveInt = 10_000
    """Words that only the unpaired text has are added up to this size. Training time grows with it."""


class CaptionVocabularyGen(Stage[Vocabulary]):
    """Concepts and the corpus, to the captioner's words: the paired captions', the new ones, and the commonest."""

    produces = Vocabulary
    kind = "vocabulary_gen"
    concepts: Stage[Concepts]
    corpus: Stage[Corpus]
    earlier: Stage[TrainedModel] | None
    settings: CaptionVocabularySettings

    def run(self, context: Context, output: Vocabulary) -> None:
        from deixis.beam_jobs.text import count_words

        concepts = context.get(self.concepts)
        inherited = read_stored(context.get(self.earlier).path / "captioner.json")["words"] if self.earlier else []
        forms = [form for concept in concepts.concepts for form in concept.forms]
        words = dict.fromkeys([*inherited, *concepts.summary["paired_words"], *forms])
        shards = context.get(self.corpus).shards
        counts = count_words(shards, self.settings.min_count, context.scratch, context.beam_options)
        extra = [word for word in counts if word not in words][: max(self.settings.fill_to - len(words), 0)]
        say(f"  {len(words) + len(extra):,} words")
        output.write([*words, *extra])


class VectorTrainer(Stage[WordVectors]):
    """The corpus, or a word2vec file, to a vector [size] for each word (Hendricks et al., section 3.4)."""

    produces = WordVectors
    corpus: Stage[Corpus]
    settings: WordVectorSettings

    def run(self, context: Context, output: WordVectors) -> None:
        context.watch(self.settings.file)
        vectors = read_word2vec(self.settings.file) if self.settings.file else self._train(context.get(self.corpus))
        vectors.save_word2vec_format(str(output.file), binary=True)

    def _train(self, corpus: Corpus) -> Any:
        from gensim.models import Word2Vec

        settings = self.settings
        # CBOW. One worker, because with more the result depends on how threads are scheduled.
        model = Word2Vec(
            sg=0, vector_size=settings.size, window=settings.window, min_count=settings.min_count, workers=1
        )
        with progress("word vectors", total=len(corpus.shards) * (settings.epochs + 1), unit="shard") as bar:
            sentences = _Sentences(corpus.shards, bar)
            model.build_vocab(sentences)
            if len(model.wv):
                model.train(sentences, total_examples=model.corpus_count, epochs=settings.epochs)
        return model.wv


class _Sentences:
    """Gensim reads its corpus several times."""

    def __init__(self, shards: Sequence[Path], bar: Any) -> None:
        # By their number within a file, so that no one file has the last word.
        self._shards = sorted(shards, key=lambda shard: shard.stem.split("-")[::-1], reverse=True)
        self._bar = bar

    def __iter__(self) -> Iterator[list[str]]:
        for shard in self._shards:
            yield from map(str.split, shard.read_text("utf-8").splitlines())
            self._bar.update()


def read_word2vec(path: Path) -> Any:
    """A word2vec file, text or binary and perhaps gzipped, as Gensim's `KeyedVectors`."""
    from gensim.models import KeyedVectors

    local = local_copy(path)
    with (gzip.open if path.suffix == ".gz" else open)(local, "rb") as file:
        first, second = file.readline(), file.readline()
    try:
        is_binary = len([float(number) for number in second.split()[1:]]) < 2
    except ValueError:
        is_binary = True
    try:
        return KeyedVectors.load_word2vec_format(
            str(local), binary=is_binary, no_header=len(first.split()) != 2, unicode_errors="replace"
        )
    except (ValueError, EOFError, NotImplementedError) as error:
        raise DeixisError(f"{path} is not a word2vec file, text or binary ({error}).") from error
