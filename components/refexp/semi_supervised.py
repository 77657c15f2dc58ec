"""Semi-supervised training (Mao et al., section 7): the data's two parts, and describing the one with boxes only."""

import dataclasses
import random
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field, PositiveInt, model_validator

from deixis.components.artifacts import Examples, Records, TrainedModel
from deixis.components.examples import announce, count_by_split, save_examples
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.core.settings import DataPath, Settings, Share
from deixis.data.dataset import Id, Photo, Problem
from deixis.models.settings import SearchSettings

if TYPE_CHECKING:
    from deixis.beam_jobs.shards import ShardJob


class SemiSupervisedSettings(Settings):
    """Learning from boxes that have no phrases."""

    boxes: DataPath | None = None
    """Boxes that nobody described, in any format, to use as the boxes-only part."""
    share: float = Field(default=0.0, ge=0, lt=1)
    """Or the share of the training photos whose sentences are withheld to make that part."""
    ensemble: PositiveInt = 3
    """How many models, each with its own seed, must resolve a generated sentence."""
    min_area: Share = 0.05
    """A box is described if it has this share of its photo and another of its class. The rest are only rivals."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.boxes and self.share:
            raise ValueError("give boxes or share, not both")
        return self

    @property
    def is_on(self) -> bool:
        return bool(self.boxes or self.share)


class DescribedPart(Stage[Examples]):
    """Photos, to the same without the withheld `share` of `train`."""

    produces = Examples
    examples: Stage[Examples]
    share: float

    def run(self, context: Context, output: Examples) -> None:
        examples = context.get(self.examples)
        withheld = _withheld(examples, self.share)
        kept = [photo for photo in examples.photos() if photo.split != "train" or photo.id not in withheld]
        save_examples(output, kept, examples.problems)


class BoxesOnlyPart(Stage[Examples]):
    """Boxes in any format, or the withheld share of `train`, to photos with boxes and no sentences."""

    produces = Examples
    finds_photos = True
    examples: Stage[Examples]
    boxes: Path | None
    share: float

    def run(self, context: Context, output: Examples) -> None:
        examples = context.get(self.examples)
        if self.boxes:
            photos, problems = self._from_file(self.boxes, examples, context)
        else:
            withheld = _withheld(examples, self.share)
            photos, problems = ([_undescribed(photo) for photo in examples.photos("train") if photo.id in withheld], [])
        if not photos:
            raise DeixisError("The boxes-only part has no photo. Raise semi_supervised.share, or name other boxes.")
        announce(problems)
        save_examples(output, photos, problems)

    def _from_file(self, path: Path, examples: Examples, context: Context) -> tuple[list[Photo], list[Problem]]:
        from deixis.data.reading.sources import read_boxes

        dataset = read_boxes(path)
        context.watch(*dataset.paths_read)
        held = {photo.digest for photo in examples.photos() if photo.split != "train"}
        leaks = [
            Problem("boxes-only photos that are in val or test", p.path) for p in dataset.photos if p.digest in held
        ]
        return [photo for photo in dataset.photos if photo.digest not in held], dataset.problems + leaks


def _withheld(examples: Examples, share: float) -> set[Id]:
    ids = [photo.id for photo in examples.photos("train")]
    return set(random.Random(0).sample(ids, int(share * len(ids))))


def _undescribed(photo: Photo) -> Photo:
    regions = tuple(dataclasses.replace(region, sentences=()) for region in photo.regions)
    return dataclasses.replace(photo, regions=regions)


class SelfLabeller(Stage[Records]):
    """Records without sentences, to the same with the generator's sentence for each large box that has a rival."""

    produces = Records
    kind = "describer"
    records: Stage[Records]
    generator: Stage[TrainedModel]
    search: SearchSettings
    min_area: float

    def run(self, context: Context, output: Records) -> None:
        from deixis.beam_jobs.self_labelling import DescribeBoxes

        job = DescribeBoxes(context.get(self.generator).path, self.search, self.min_area)
        _rewrite(job, context.get(self.records), output, context)


class Verifier(Stage[Records]):
    """Described records, to the same with only the sentences that every member of the ensemble resolves."""

    produces = Records
    records: Stage[Records]
    ensemble: tuple[Stage[TrainedModel], ...]

    def run(self, context: Context, output: Records) -> None:
        from deixis.beam_jobs.self_labelling import VerifySentences

        job = VerifySentences([context.get(member).path for member in self.ensemble])
        _rewrite(job, context.get(self.records), output, context)


def _rewrite(job: "ShardJob", records: Records, output: Records, context: Context) -> None:
    from deixis.beam_jobs.shards import run_job
    from deixis.data.stored.records import read_records

    targets = {shard: output.path / shard.name for shard in records.shards("train")}
    run_job(job, targets, context.scratch, context.beam_options)
    counts = count_by_split(record.photo for record in read_records(output.shards("train")))
    say(f"  {counts['train']['sentences']:,} model-labelled sentences")
    output.write_summary(**records.summary | {"counts": counts})
