import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from deixis.beam_jobs import shards
from deixis.beam_jobs.features import ExtractFeatures
from deixis.beam_jobs.proposals import ProposeBoxes
from deixis.beam_jobs.shards import run_job, write_shard
from deixis.beam_jobs.text import count_words
from deixis.core.errors import DeixisError
from deixis.core.files import cache_root, file_digest
from deixis.data.dataset import Box, Photo, Region
from deixis.data.stored.records import read_records
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import BackboneSettings

COLOURS = [(200, 0, 0), (0, 200, 0), (0, 0, 200), (90, 90, 0), (0, 90, 90)]
BOXES = 10


class CentreColour(ExtractFeatures):
    """The real job around a network whose answers are known, with a log of its use."""

    def __init__(self, log):
        super().__init__(BackboneSettings())
        self.log = log

    def load(self):
        self._note("load")
        return self

    def embed(self, crops):
        import tensorflow as tf

        self._note(len(crops))
        return tf.constant(crops[:, 112, 112])

    def _note(self, event):
        with self.log.open("a") as file:
            print(event, file=file)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shards, "PHOTOS_PER_SHARD", 4)
    made = []
    for number, colour in enumerate(COLOURS):
        path = tmp_path / f"{number}.png"
        Image.new("RGB", (40, 30), colour).save(path)
        regions = tuple(Region(index, Box(index, 2, 20, 20)) for index in range(BOXES))
        made.append(Photo(number, str(path), file_digest(path), 40, 30, "train", regions))
    return made


def extract(photos, folder, scratch=None):
    (log := folder / "log").write_text("")
    targets = {shard: shard.with_suffix(".tfrecord") for shard in shards.cut_into_shards(photos, folder, "train")}
    problems = shards.run_job(CentreColour(log), targets, scratch or Path(tempfile.mkdtemp(dir=folder)), [])
    return list(read_records(list(targets.values()))), problems, sorted(log.read_text().split())


def test_one_load_serves_every_shard_and_batches_run_across_photos(photos, tmp_path):
    records, problems, log = extract(photos, tmp_path)
    assert (log, problems) == (["11", "12", "32", "load"], [])
    assert [record.photo for record in records] == photos
    for record, colour in zip(records, COLOURS, strict=True):
        np.testing.assert_allclose([record.photo_features, *record.box_features], [colour] * (BOXES + 1), atol=0.01)


def test_the_cache_spares_the_network_and_a_damaged_entry_is_computed_again(photos, tmp_path):
    first, _, _ = extract(photos, tmp_path)
    assert extract(photos, tmp_path)[2] == []
    entry = next(cache_root().rglob(f"{photos[1].digest}.npz"))
    entry.write_bytes(entry.read_bytes()[:200])
    again, _, log = extract(photos, tmp_path)
    assert log == ["11", "load"]
    np.testing.assert_array_equal(again[1].box_features, first[1].box_features)


def test_a_second_attempt_redoes_only_the_shard_that_was_not_finished(photos, tmp_path):
    first, _, _ = extract(photos, tmp_path, tmp_path / "scratch")
    shutil.rmtree(cache_root())
    next(tmp_path.glob("scratch/*/train-00001.tfrecord.done")).unlink()
    again, _, log = extract(photos, tmp_path, tmp_path / "scratch")
    assert (log, [record.photo for record in again]) == (["11", "load"], [record.photo for record in first])


@pytest.mark.parametrize("meanwhile", [None, b"another photo"], ids=["out of reach", "changed"])
def test_a_fault_that_may_pass_stops_the_job_and_is_not_kept(photos, tmp_path, meanwhile):
    away = Path(photos[0].path).rename(tmp_path / "away")
    if meanwhile:
        Path(photos[0].path).write_bytes(meanwhile)
    with pytest.raises(DeixisError, match=r"0\.png has changed during the run, or a worker can't reach it"):
        extract(photos, tmp_path, tmp_path / "scratch")
    away.rename(photos[0].path)
    records, problems, _ = extract(photos, tmp_path, tmp_path / "scratch")
    assert ([record.photo for record in records], problems) == (photos, [])


def test_a_photo_out_of_reach_does_not_pass_for_one_with_no_detections(photos, tmp_path):
    write_shard(tmp_path / "photos.jsonl", [replace(photos[0], path=str(tmp_path / "absent.png"), digest="0" * 64)])
    with pytest.raises(DeixisError, match=r"absent\.png has changed during the run, or a worker can't reach it"):
        run_job(ProposeBoxes(DetectorSettings()), {tmp_path / "photos.jsonl": tmp_path / "found"}, tmp_path, [])
    assert not (tmp_path / "found").exists()


def test_a_corrupt_photo_is_set_aside_and_named(photos, tmp_path):
    (path := tmp_path / "bad.png").write_bytes((tmp_path / "0.png").read_bytes()[:60])
    bad = Photo("bad", str(path), file_digest(path), 40, 30, "train")
    records, (problem,), _ = extract([photos[0], bad, photos[1]], tmp_path)
    assert [record.photo.id for record in records] == [0, 1]
    assert (problem.kind, problem.where, problem.loses_photo) == ("corrupt photos", str(path), True)


def test_vocabulary_keeps_words_seen_often_enough_commonest_first(tmp_path):
    (tmp_path / "a.txt").write_text("The red ball.\n" * 3 + "the kite\n")
    (tmp_path / "b.txt").write_text("THE Ball\n")
    counts = count_words([tmp_path / "a.txt", tmp_path / "b.txt"], 4, tmp_path, [])
    assert list(counts.items()) == [("the", 5), ("ball", 4)]
