"""The two jobs of semi-supervised training (Mao et al., section 7). Both go from records to records."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from deixis.beam_jobs.running import Staging
from deixis.beam_jobs.shards import LazyModel, ShardJob
from deixis.core.files import local_copy
from deixis.data.dataset import Photo, Problem, Region, Sentence
from deixis.data.stored.records import Record, read_records, write_records
from deixis.models.refexp.mmi.grounder import MmiGrounder, RecordReader
from deixis.models.refexp.mmi.storage import TrainedSpeaker
from deixis.models.settings import SearchSettings

SOURCE = "model-labelled"


@dataclass(frozen=True)
class DescribeBoxes(ShardJob):
    """Has a trained speaker write a phrase for each box that is large enough."""

    speaker: Path
    search: SearchSettings
    min_area: float
    label = "describing"

    def sharing(self, staging: Staging) -> Self:
        return dataclasses.replace(self, speaker=staging.share(self.speaker))

    def load(self) -> MmiGrounder:
        return _load_grounder(self.speaker, self.search)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        write_records(target, (self._described(record, model()) for record in read_records([source])))
        return []

    def _described(self, record: Record, grounder: MmiGrounder) -> Record:
        photo = record.photo
        targets = [index for index, region in enumerate(photo.regions) if self._is_worth_describing(region, photo)]
        texts = RecordReader(grounder, record).describe(targets)
        return _with_sentences(record, dict(zip(targets, texts, strict=True)))

    def _is_worth_describing(self, region: Region, photo: Photo) -> bool:
        """As G-Ref's objects were chosen (section 3): large enough, with another of its class."""
        is_large = region.box.width * region.box.height >= self.min_area * photo.width * photo.height
        return is_large and sum(other.category == region.category for other in photo.regions) > 1


@dataclass(frozen=True)
class VerifySentences(ShardJob):
    """Keeps a sentence only if every listener ranks its own box first."""

    listeners: Sequence[Path]
    label = "verifying"

    def sharing(self, staging: Staging) -> Self:
        return dataclasses.replace(self, listeners=list(map(staging.share, self.listeners)))

    def load(self) -> list[MmiGrounder]:
        return [_load_grounder(path, SearchSettings()) for path in self.listeners]

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        write_records(target, (self._verified(record, model()) for record in read_records([source])))
        return []

    def _verified(self, record: Record, ensemble: list[MmiGrounder]) -> Record:
        kept = {index: r.sentences[0].text for index, r in enumerate(record.photo.regions) if r.sentences}
        for grounder in ensemble:
            _, scores = RecordReader(grounder, record).rank(list(kept.values()), among_detected=False)
            kept = {i: text for (i, text), row in zip(kept.items(), scores, strict=True) if row.argmax() == i}
        return _with_sentences(record, kept)


def _load_grounder(folder: Path, search: SearchSettings) -> MmiGrounder:
    trained = TrainedSpeaker.load(local_copy(folder))
    return MmiGrounder(trained.speaker, trained.words, search)


def _with_sentences(record: Record, texts: dict[int, str]) -> Record:
    regions = tuple(
        dataclasses.replace(region, sentences=(Sentence(region.id, texts[index], SOURCE),) if index in texts else ())
        for index, region in enumerate(record.photo.regions)
    )
    return dataclasses.replace(record, photo=dataclasses.replace(record.photo, regions=regions))
