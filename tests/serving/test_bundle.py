import shutil
from contextlib import closing
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from deixis.models.checkpoint import PretrainedLayer, frozen
from deixis.serving.export.card import write_card
from deixis.serving.export.rows import COUNTS, signature
from deixis.serving.export.saved_model import write_saved_model
from deixis.serving.runtime.bundle import ALIGNMENT, Bundle
from deixis.serving.runtime.session import Session
from deixis.serving.runtime.status import ServingError

OWN, NETWORK = (f"variables/variables.data-0000{shard}-of-00002" for shard in (0, 1))
SIZES = (3, 4096, 5, 64)
SUMS = np.repeat([sum(np.arange(size) % 7) for size in SIZES], 2).tolist()


def filled(layer, modulus=7):
    """With weights of odd and even sizes, in two types."""
    layer.parts = [frozen(np.arange(size) % modulus, dtype) for size in SIZES for dtype in ("float32", "bfloat16")]
    return layer


class Sums:
    """Adds up each weight of its layers."""

    tables = ()

    def __init__(self, *layers):
        self.layers = layers

    def signatures(self):
        def add(num_boxes):
            parts = [each for layer in self.layers for each in layer.parts]
            return {"sums": tf.stack([tf.reduce_sum(tf.cast(each, tf.float32)) for each in parts])}

        return {"add": signature(add, num_boxes=COUNTS)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    write_saved_model(Sums(filled(PretrainedLayer()), filled(keras.Layer())), folder := tmp_path_factory.mktemp("sums"))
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
    assert [each.content.ctypes.data % ALIGNMENT for each in large] == [0] * 8


def test_a_networks_file_is_the_same_whatever_is_exported_with_it(model, tmp_path):
    network = filled(PretrainedLayer())
    write_saved_model(Sums(filled(keras.Layer(), 3), filled(PretrainedLayer(), 5), network, network), tmp_path)
    own, other, same = (file.read_bytes() for file in sorted(tmp_path.glob("variables/*.data-*")))
    assert same == (model / NETWORK).read_bytes()
    assert len({own, other, same}) == 3


def test_tensorflows_python_loader_reads_every_file(model):
    assert tf.saved_model.load(model).signatures["add"](num_boxes=tf.constant([1]))["sums"].numpy().tolist() == SUMS * 2


def test_weights_in_one_file_are_mapped_too(tmp_path):
    write_saved_model(Sums(filled(keras.Layer())), tmp_path)
    write_card(tmp_path, {}, "")
    assert [file.name for file in tmp_path.glob("variables/*.data-*")] == ["variables.data-00000-of-00001"]
    with closing(Session(tmp_path, quick_start=True)) as session:
        assert session.predict("add", {"num_boxes": np.int32([1])})["sums"].tolist() == SUMS


@pytest.mark.parametrize("maps_weights", [False, True])
def test_mapped_weights_answer_as_restored_ones_and_outlive_their_file(model, tmp_path, maps_weights):
    copy = shutil.copytree(model, tmp_path / "copy")
    with closing(Session(copy, True, maps_weights)) as session:
        if (maps := Path("/proc/self/maps")).exists():
            assert (str(copy / NETWORK) in maps.read_text()) == maps_weights
        shutil.rmtree(copy)
        sums = session.predict("add", {"num_boxes": np.int32([1])})["sums"]
    assert sums.tolist() == SUMS * 2


@pytest.mark.parametrize("maps_weights", [False, True])
@pytest.mark.parametrize("name", [OWN, NETWORK, "variables/variables.index"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[: len(old) // 2], lambda old: old[:40] + b"?" + old[41:]]
)
def test_damage_is_refused_by_the_files_name(model, tmp_path, name, damage, maps_weights):
    file = shutil.copytree(model, tmp_path / "copy") / name
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ServingError, match=r"cut short or damaged|corrupt") as error:
        Session(tmp_path / "copy", True, maps_weights)
    assert [each for each in file.parent.iterdir() if str(each) in str(error.value)] == [file]
