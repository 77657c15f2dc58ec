"""The word vectors that say which known word a new one is like (Hendricks et al., section 3.4)."""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from deixis.components.caption.artifacts import Corpus, WordVectors
from deixis.components.stage import Context, Stage
from deixis.formats.copies import local_copy
from deixis.formats.errors import DeixisError
from deixis.formats.progress import progress
from deixis.models.dcc.settings import WordVectorSettings


class VectorTrainer(Stage[WordVectors]):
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
