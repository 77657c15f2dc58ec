"""Runs the backbone over every photo and box, into TFRecords."""

import dataclasses
from typing import TYPE_CHECKING

from deixis.components.artifacts import Examples, Records, TrainedModel
from deixis.components.examples import announce, check_losses, count_by_split
from deixis.components.stage import Context, Stage
from deixis.data.dataset import SPLITS
from deixis.models.encoders.settings import BackboneSettings, ImageTextSettings, Window

if TYPE_CHECKING:
    from deixis.beam_jobs.features import ExtractFeatures, PoolFeatures


class FeatureGen(Stage[Records]):
    """Photos and their boxes, to TFRecords with float32 features [D] of each photo and [N, D] of its N boxes."""

    produces = Records
    gpus = "one"
    examples: Stage[Examples]
    backbone: BackboneSettings | ImageTextSettings
    max_lost_share: float
    fine_tuned: Stage[TrainedModel] | None = None
    """A model whose own backbone weights, if it has any, replace the pretrained ones."""
    windows: tuple[Window, ...] = ()
    """For an image-text encoder: parts of each photo and box whose vectors follow that of the whole in its features."""
    with_colours: bool = False
    """For that and photos only: colour histograms follow those."""

    def run(self, context: Context, output: Records) -> None:
        from deixis.beam_jobs.shards import cut_into_shards, run_job

        examples = context.get(self.examples)
        context.watch(self.backbone.own_weights)
        job = self._job(context)
        shards = [s for split in SPLITS for s in cut_into_shards(examples.photos(split), context.scratch, split)]
        targets = {shard: output.path / f"{shard.stem}.tfrecord" for shard in shards}
        corrupt = run_job(job, targets, context.scratch, context.beam_options)
        announce(corrupt)

        lost = {problem.where for problem in corrupt}
        counts = count_by_split(photo for photo in examples.photos() if photo.path not in lost)
        problems = examples.problems + corrupt
        check_losses(sum(count["photos"] for count in counts.values()), problems, self.max_lost_share)
        output.write_summary(
            feature_size=job.feature_size, counts=counts, problems=list(map(dataclasses.asdict, problems))
        )

    def _job(self, context: Context) -> "ExtractFeatures | PoolFeatures":
        from deixis.beam_jobs.features import ExtractFeatures, PoolFeatures

        if isinstance(self.backbone, ImageTextSettings):
            return PoolFeatures(self.backbone, self.windows, self.with_colours)
        return ExtractFeatures(
            context.get(self.fine_tuned).backbone(self.backbone) if self.fine_tuned else self.backbone
        )
