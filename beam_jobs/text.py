"""The jobs on text: a corpus of any size to small shards of tokenised sentences, and those to word counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import apache_beam as beam
from more_itertools import chunked

from deixis.beam_jobs.running import Staging, collect, hand_over, pipeline
from deixis.core.files import write_text
from deixis.core.progress import progress
from deixis.core.storage import location
from deixis.data.reading.corpus import read_lines
from deixis.preprocessing.tokens import tokenize_all

# Small, so that training can mix a corpus well by reading many shards at once.
SENTENCES_PER_SHARD = 5_000


class ShardText(beam.PTransform):
    """From (number, file) to the name and the number of sentences of each shard. Memory holds one shard."""

    def __init__(self, folder: Path, keep_every: int) -> None:
        super().__init__()
        self._folder = folder
        self._keep_every = keep_every

    def expand(self, files: beam.PCollection) -> beam.PCollection:
        return files | beam.Reshuffle() | beam.FlatMap(_shard_file, str(self._folder), self._keep_every)


def shard_text(files: Sequence[Path], folder: Path, keep_every: int, scratch: Path, options: Sequence[str]) -> int:
    """Tokenises every `keep_every`th line of `files` into shards in `folder`. Returns the number of sentences."""
    staging = Staging(scratch, options)
    shared = [str(staging.share(file)) for file in files]
    results = staging.results()
    with pipeline("text", scratch, options) as root:
        sizes = root | beam.Create(list(enumerate(shared))) | ShardText(results, keep_every)
        written = collect(sizes, scratch / "shards.json")
    for name, _ in written():
        hand_over(results / name, folder / name)
    return sum(size for _, size in written())


def _shard_file(numbered: tuple[int, str], folder: str, keep_every: int) -> Iterator[tuple[str, int]]:
    number, file = numbered[0], location(numbered[1])
    lines = islice(progress(file.name, read_lines(file), unit="line"), 0, None, keep_every)
    for index, some in enumerate(chunked(lines, SENTENCES_PER_SHARD)):
        shard = location(folder) / f"text-{number:05}-{index:06}.txt"
        if not shard.exists():
            write_text(shard, "".join(" ".join(words) + "\n" for words in tokenize_all(some) if words))
        yield shard.name, shard.read_bytes().count(b"\n")


class CountWords(beam.PTransform):
    """From sentences to (word, count), for words seen at least `min_count` times."""

    def __init__(self, min_count: int) -> None:
        super().__init__()
        self._min_count = min_count

    def expand(self, sentences: beam.PCollection) -> beam.PCollection:
        return (
            sentences
            | beam.BatchElements(min_batch_size=4_096, max_batch_size=4_096)
            | beam.FlatMap(_count_batch)
            | beam.CombinePerKey(sum)
            | beam.Filter(lambda entry, least: entry[1] >= least, self._min_count)
        )


def count_words(files: Sequence[Path], min_count: int, scratch: Path, options: Sequence[str]) -> dict[str, int]:
    """Counts over files of one sentence a line, commonest first and then by spelling."""
    shared = list(map(str, map(Staging(scratch, options).share, files)))
    with pipeline("vocabulary", scratch, options) as root:
        sentences = root | beam.Create(shared) | beam.FlatMap(lambda file: read_lines(location(file)))
        counts = collect(sentences | CountWords(min_count), scratch / "counts.json")
    return dict(sorted(counts(), key=lambda entry: (-entry[1], entry[0])))


def _count_batch(sentences: list[str]) -> Iterator[tuple[str, int]]:
    yield from Counter(word for words in tokenize_all(sentences) for word in words).items()
