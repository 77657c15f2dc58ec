"""The Beam feature job, from JPEG to TFRecord, beside its backbone alone on ready tensors."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from benchmarks.speed.timing import Line, seconds
from deixis.beam_jobs.features import ExtractFeatures, PoolFeatures
from deixis.beam_jobs.shards import ShardJob, run_job, write_shard
from deixis.data.dataset import Photo
from deixis.data.stored.records import read_records
from deixis.models.encoders.cached import PASSES_AT_ONCE
from deixis.models.encoders.cnn import CROP_SIZE, CROPS_AT_ONCE, Backbone
from deixis.models.encoders.image_text import ImageTextEncoder
from deixis.models.encoders.settings import BackboneSettings, ImageTextSettings
from deixis.models.refexp.listeners.settings import VIEWS

LEAST_SHARE = 0.9
WARM_UP, TIMED = 8, 48
"""Photos."""
TURNS = 3


def lines(photos: Sequence[Photo]) -> Iterator[Line]:
    resnet, siglip = BackboneSettings(name="resnet18"), ImageTextSettings()
    warm_up, timed = photos[:WARM_UP], photos[WARM_UP : WARM_UP + TIMED]
    crops = sum(1 + len(photo.regions) for photo in timed)
    for name, job, network, batch, passes in (
        ("ResNet-18", ExtractFeatures(resnet), Backbone(resnet).embed, CROPS_AT_ONCE, crops),
        (
            "SigLIP",
            PoolFeatures(siglip, VIEWS, with_colours=True),
            ImageTextEncoder(siglip).encode,
            PASSES_AT_ONCE,
            len(timed),
        ),
    ):
        turns = [(_seconds(job, warm_up, timed), _bare_seconds(network, batch, passes)) for _ in range(TURNS)]
        ours, bare = passes / np.mean(turns, axis=0)
        rates = (f"{rate:.3g} a second" for rate in (ours, bare))
        yield Line(
            f"the feature job, {name}", *rates, f"{ours / bare:.0%}", f"{LEAST_SHARE:.0%}", ours / bare >= LEAST_SHARE
        )


def _bare_seconds(network: Callable[[Any], Any], batch: int, passes: int) -> float:
    """Timed over as many passes as the job has, after one batch that is not counted."""
    pixels, batches = tf.random.uniform([batch, CROP_SIZE, CROP_SIZE, 3], 0, 255), math.ceil(passes / batch)
    network(pixels).numpy()
    return seconds(lambda: [network(pixels).numpy() for _ in range(batches)]) * passes / (batches * batch)


def _seconds(job: ShardJob, warm_up: Sequence[Photo], timed: Sequence[Photo]) -> float:
    """For one shard of a job that is under way, with nothing cached. Starting Beam and loading weights are left out."""
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, DEIXIS_CACHE=scratch):
        targets = {Path(scratch, f"{name}.jsonl"): Path(scratch, f"{name}.tfrecord") for name in ("first", "second")}
        for shard, photos in zip(targets, (warm_up, timed), strict=True):
            write_shard(shard, photos)
        run_job(job, targets, Path(scratch), ())
        assert sum(1 for _ in read_records(list(targets.values()))) == len(warm_up) + len(timed)
        (took,) = np.diff([target.stat().st_mtime for target in targets.values()])
    assert took > 0, "Beam took the shards in another order."
    return took
