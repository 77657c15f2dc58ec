import shutil
from contextlib import closing
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from deixis.models.checkpoint import frozen
from deixis.serving.export.card import write_card
from deixis.serving.export.rows import COUNTS, signature
from deixis.serving.export.saved_model import export
from deixis.serving.runtime.bundle import ALIGNMENT, Bundle
from deixis.serving.runtime.session import Session
from deixis.serving.runtime.status import ServingError

DATA = "variables/variables.data-00000-of-00001"


class Sums:
    """Adds up weights of odd and even sizes, in two types."""

    tables = ()

    def __init__(self):
        self.layers = [keras.Layer()]
        self.layers[0].parts = [
            frozen(np.arange(size) % 7, dtype) for size in (3, 4096, 5, 64) for dtype in ("float32", "bfloat16")
        ]

    def signatures(self):
        def add(num_boxes):
            return {"sums": tf.stack([tf.reduce_sum(tf.cast(each, tf.float32)) for each in self.layers[0].parts])}

        return {"add": signature(add, num_boxes=COUNTS)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    export(Sums(), folder := tmp_path_factory.mktemp("sums"))
    write_card(folder, {}, "")
    return folder


def test_the_index_reads_as_tensorflow_reads_it(tmp_path):
    random = np.random.default_rng(0)
    # Long names fill several blocks.
    tensors = {f"{number}{'x' * 900}": random.random(number % 9, np.float32) for number in range(700)}
    prefix = str(tmp_path / "variables/variables")
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=[*tensors], shape_and_slices=[""] * 700, tensors=[*tensors.values()])
    bundle = Bundle(tmp_path)
    assert {key: (each.shape, each.content.tobytes()) for key, each in bundle.tensors.items()} == {
        key: ([len(each)], each.tobytes()) for key, each in tensors.items()
    }
    bundle.verify(list(tensors))


def test_an_exports_large_weights_are_aligned(model):
    large = [each for each in Bundle(model).tensors.values() if each.shape in ([4096], [64])]
    assert [each.content.ctypes.data % ALIGNMENT for each in large] == [0] * 4


@pytest.mark.parametrize("maps_weights", [False, True])
def test_mapped_weights_answer_as_restored_ones_and_outlive_their_file(model, tmp_path, maps_weights):
    copy = shutil.copytree(model, tmp_path / "copy")
    with closing(Session(copy, True, maps_weights)) as session:
        if (maps := Path("/proc/self/maps")).exists():
            assert (str(copy / DATA) in maps.read_text()) == maps_weights
        shutil.rmtree(copy)
        sums = session.predict("add", {"num_boxes": np.int32([1])})["sums"]
    assert sums.tolist() == np.repeat([sum(np.arange(size) % 7) for size in (3, 4096, 5, 64)], 2).tolist()


@pytest.mark.parametrize("name", [DATA, "variables/variables.index"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda old: old[:-9], lambda old: old[:40] + b"?" + old[41:]])
def test_damage_is_refused_by_the_files_name(model, tmp_path, name, damage):
    file = shutil.copytree(model, tmp_path / "copy") / name
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ServingError, match=f"{file} is cut short or damaged"):
        Session(tmp_path / "copy", quick_start=True)
