"""Describes the boxes-only part, and keeps what an ensemble understands (Mao et al., section 7)."""

from typing import TYPE_CHECKING

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.data_checks import count_by_split
from deixis.components.stage import Context, Stage
from deixis.formats.progress import say
from deixis.models.settings import SearchSettings

if TYPE_CHECKING:
    from deixis.beam_jobs.shards import ShardJob


class Describer(Stage[Records]):
    produces = Records
    records: Stage[Records]
    generator: Stage[TrainedModel]
    search: SearchSettings
    min_area: float

    def run(self, context: Context, output: Records) -> None:
        from deixis.beam_jobs.self_labelling import DescribeBoxes

        job = DescribeBoxes(context.get(self.generator).path, self.search, self.min_area)
        _rewrite(job, context.get(self.records), output, context)


class Verifier(Stage[Records]):
    produces = Records
    records: Stage[Records]
    ensemble: tuple[Stage[TrainedModel], ...]

    def run(self, context: Context, output: Records) -> None:
        from deixis.beam_jobs.self_labelling import VerifySentences

        job = VerifySentences([context.get(member).path for member in self.ensemble])
        _rewrite(job, context.get(self.records), output, context)


def _rewrite(job: "ShardJob", records: Records, output: Records, context: Context) -> None:
    from deixis.beam_jobs.shards import run_job
    from deixis.formats.records import read_records

    targets = {shard: output.path / shard.name for shard in records.shards("train")}
    run_job(job, targets, context.scratch, context.beam_options)
    counts = count_by_split(record.photo for record in read_records(output.shards("train")))
    say(f"  {counts['train']['sentences']:,} model-labelled sentences")
    output.write_summary(**records.summary | {"counts": counts})
