from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import tensorflow as tf

from deixis.serving.export.memo import Memos
from deixis.serving.export.validation import graph_faults
from deixis.serving.runtime.session import Session


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It doubles a table, and counts how often it really did."""
    root, memos = tf.Module(), Memos()
    root.calls, spec = tf.Variable(0), tf.TensorSpec([None, None], name="table")

    def double(table):
        root.calls.assign_add(1)
        return {"doubled": 2 * table, "text": tf.as_string(tf.shape(table))}

    recall = memos.of(double, [spec], slots=3)
    root.tables = memos.tables
    answer = tf.function(lambda table: recall(table) | {"calls": tf.identity(root.calls)}, [spec])
    tf.saved_model.save(root, str(folder := tmp_path_factory.mktemp("memo")), {"answer": answer})
    return folder


@pytest.mark.parametrize("quick_start", [False, True])
def test_only_the_very_same_input_is_recalled(model, quick_start):
    table = np.float32([[1, 2, 3, 4]])
    asked = [table, table, table.reshape(2, 2), table.reshape(2, 2), np.nextafter(table, 9), table[:0], table[:0].T]
    with closing(Session(model, quick_start)) as session:
        answers = [session.predict("answer", {"table": each}) for each in asked]
    assert [int(each["calls"]) for each in answers] == [1, 1, 2, 2, 3, 4, 5]
    for each, answer in zip(asked, answers, strict=True):
        assert np.array_equal(answer["doubled"], 2 * each)
        assert tuple(map(int, answer["text"])) == each.shape
    assert not graph_faults(model)


def test_callers_who_evict_each_other_each_get_their_own(model):
    numbers = np.random.default_rng(0).integers(9, size=2_000).tolist()
    with closing(Session(model, quick_start=True)) as session, ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda number: session.predict("answer", {"table": np.float32([[number]])}), numbers)
        assert [each["doubled"].item() for each in answers] == [2 * number for number in numbers]
