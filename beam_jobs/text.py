"""The text job: a corpus of any size to small shards of tokenised sentences."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import apache_beam as beam
from more_itertools import chunked

from deixis.beam_jobs.handover import Handover, take
from deixis.beam_jobs.running import collect, pipeline
from deixis.formats.corpus import read_lines
from deixis.formats.files import write_text
from deixis.formats.progress import progress
from deixis.formats.storage import location
from deixis.formats.tokens import tokenize_all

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
    """Returns how many sentences were written."""
    handover = Handover(scratch, options)
    shared = [str(handover.share(file)) for file in files]
    results = handover.results()
    with pipeline("text", scratch, options) as root:
        sizes = root | beam.Create(list(enumerate(shared))) | ShardText(results, keep_every)
        written = collect(sizes, scratch / "shards.json")
    for name, _ in written():
        take(results / name, folder / name)
    return sum(size for _, size in written())


def _shard_file(numbered: tuple[int, str], folder: str, keep_every: int) -> Iterator[tuple[str, int]]:
    number, file = numbered[0], location(numbered[1])
    lines = islice(progress(file.name, read_lines(file), unit="line"), 0, None, keep_every)
    for index, some in enumerate(chunked(lines, SENTENCES_PER_SHARD)):
        shard = location(folder) / f"text-{number:05}-{index:06}.txt"
        if not shard.exists():
            write_text(shard, "".join(" ".join(words) + "\n" for words in tokenize_all(some) if words))
        yield shard.name, shard.read_bytes().count(b"\n")
