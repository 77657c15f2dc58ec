"""Files as format 1 wrote them, with seeded weights. They never change: every release must open them."""

from pathlib import Path

import numpy as np
import pytest

from deixis import DeixisError
from deixis.core.files import read_stored, write_stored
from deixis.data.stored.records import read_records, stream_records
from deixis.models.caption.dcc.generator import DccGenerator
from deixis.models.caption.dcc.model import Captioner
from deixis.models.caption.dcc.settings import CaptionSearchSettings
from deixis.models.refexp.mmi.grounder import MmiGrounder, RecordReader
from deixis.models.refexp.mmi.storage import TrainedSpeaker
from deixis.models.settings import SearchSettings
from deixis.pipeline.recipe_files import load_recipe

STORED = Path(__file__).parent / "v1"


@pytest.fixture
def record():
    return next(read_records([STORED / "val.tfrecord"]))


def test_a_record_opens_for_scoring_and_for_training(record):
    assert [region.id for region in record.photo.regions] == [1, "b"]
    (parsed,) = stream_records([STORED / "val.tfrecord"], feature_size=4, seed=0)
    assert parsed["box/is_detected"].numpy().tolist() == [False, False, True]
    np.testing.assert_array_equal(parsed["box/features"], record.box_features)


def test_a_speaker_gives_the_scores_that_it_gave(record):
    trained = TrainedSpeaker.load(STORED / "speaker")
    reader = RecordReader(MmiGrounder(trained.speaker, trained.words, SearchSettings()), record)
    np.testing.assert_allclose(reader.rank(["the red ball"], False)[1], [[0.51248, 0.48752]], atol=1e-4)


def test_a_captioner_gives_the_caption_that_it_gave(record):
    said = DccGenerator(Captioner.read(STORED / "captioner"), CaptionSearchSettings()).caption(
        record.photo_features[None]
    )
    assert (said["captions"].numpy()[0], float(said["log_probs"][0])) == (b"the red", pytest.approx(-5.29987, abs=1e-4))


def test_resolved_recipes_still_load():
    assert load_recipe(STORED / "refexp-small.yaml").speaker.region_gain == 0.1
    assert load_recipe(STORED / "caption-small.yaml").transfer.own_word_weight == 7


def test_a_newer_format_is_refused(tmp_path):
    write_stored(tmp_path / "run.json", {}, version=2)
    with pytest.raises(DeixisError, match="Upgrade deixis"):
        read_stored(tmp_path / "run.json")
