from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from deixis.serving.export import memo
from deixis.serving.export.validation import graph_faults
from deixis.serving.runtime.bundle import ALIGNMENT, Bundle
from deixis.serving.runtime.session import Session

PHOTO = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
SCALES = np.float32([2])


def save(folder):
    """A model that scales a photo, and counts how often it really did."""
    tf.random.set_seed(0)  # As training does before an export.
    root, memos = tf.Module(), memo.Memos()
    specs = [tf.TensorSpec([None, None, 3], tf.uint8, "photo"), tf.TensorSpec([None], name="scales")]
    root.weights = [tf.Variable(tf.ones([ALIGNMENT])), calls := tf.Variable(0)]

    def scale(photo, scales):
        calls.assign_add(1)
        return {"scaled": tf.cast(photo, tf.float32) * tf.reduce_sum(scales), "text": tf.as_string(tf.shape(photo))}

    recall = memos.of(scale, specs, slots=1_000)
    root.tables = memos.tables
    answer = tf.function(lambda photo, scales: recall(photo, scales) | {"calls": tf.identity(calls)}, specs)
    tf.saved_model.save(root, str(folder), {"answer": answer})
    return folder


@pytest.fixture(scope="module")
def colliding(tmp_path_factory):
    """Every photo has the same fingerprint, and every key the same hash."""
    with (
        mock.patch.object(tf, "fingerprint", return_value=np.zeros([1, 8], np.uint8)),
        mock.patch.object(tf.strings, "to_hash_bucket_fast", return_value=np.zeros([1], np.int64)),
    ):
        return save(tmp_path_factory.mktemp("memo"))


def ask(session, photo, scales=SCALES):
    answer = session.predict("answer", {"photo": photo, "scales": scales})
    assert np.array_equal(answer["scaled"], photo * scales.sum())
    assert tuple(map(int, answer["text"])) == photo.shape
    return int(answer["calls"])


@pytest.mark.parametrize("quick_start", [False, True])
def test_only_the_very_same_input_is_recalled_though_all_hashes_collide(colliding, quick_start):
    nudged = PHOTO.copy()
    nudged[-1, -1, -1] += 1
    flat = np.zeros((1, 1, 3), np.uint8)
    photos = [PHOTO, PHOTO, nudged, nudged, nudged.reshape(4, 2, 3), flat, np.zeros_like(PHOTO), PHOTO]
    with closing(Session(colliding, quick_start)) as session:
        assert [ask(session, each) for each in photos] == [1, 1, 2, 2, 3, 4, 5, 6]
        others = [np.nextafter(SCALES, 9), SCALES[:0], SCALES[:0]]
        assert [ask(session, PHOTO, each) for each in others] == [7, 8, 8]
    assert not graph_faults(colliding)


def test_callers_who_evict_each_other_each_get_their_own(colliding):
    shades = np.random.default_rng(0).integers(9, size=2_000).tolist()
    with closing(Session(colliding, quick_start=True)) as session, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda shade: ask(session, np.full((1, 1, 3), shade, np.uint8)), shades))


def test_many_small_photos_are_kept_but_only_one_large_one(tmp_path, monkeypatch):
    monkeypatch.setattr(memo, "PIXEL_BUDGET", memo.SLOTS * 3)
    monkeypatch.setattr(memo, "_fingerprint", lambda photo: tf.cast(photo[0, 0, 0], tf.int64))
    small, large = ([np.full((side, side, 3), shade, np.uint8) for shade in range(3)] for side in (1, 3))
    with closing(Session(save(tmp_path), quick_start=True)) as session:
        assert [ask(session, each) for each in small * 2] == [1, 2, 3, 3, 3, 3]
        assert [ask(session, each) for each in [*large, *large[::-1]]] == [4, 5, 6, 6, 7, 8]


def test_pythons_own_loader_runs_it_too(colliding):
    model = tf.saved_model.load(str(colliding))
    answers = [model.signatures["answer"](photo=each, scales=SCALES) for each in (PHOTO, PHOTO, PHOTO + 1)]
    assert [int(each["calls"]) for each in answers] == [1, 1, 2]


def test_the_weights_before_it_can_still_be_used_where_they_lie(colliding):
    (weights,) = (each for each in Bundle(colliding).tensors.values() if each.shape == [ALIGNMENT])
    assert weights.content.ctypes.data % ALIGNMENT == 0
