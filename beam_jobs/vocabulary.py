"""The vocabulary job: sentences to word counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import apache_beam as beam

from deixis.beam_jobs.handover import Handover
from deixis.beam_jobs.running import collect, pipeline
from deixis.formats.corpus import read_lines
from deixis.formats.storage import location
from deixis.formats.tokens import tokenize_all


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
    shared = list(map(str, map(Handover(scratch, options).share, files)))
    with pipeline("vocabulary", scratch, options) as root:
        sentences = root | beam.Create(shared) | beam.FlatMap(lambda file: read_lines(location(file)))
        counts = collect(sentences | CountWords(min_count), scratch / "counts.json")
    return dict(sorted(counts(), key=lambda entry: (-entry[1], entry[0])))


def _count_batch(sentences: list[str]) -> Iterator[tuple[str, int]]:
    yield from Counter(word for words in tokenize_all(sentences) for word in words).items()
