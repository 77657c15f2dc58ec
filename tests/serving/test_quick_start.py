import shutil
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from deixis.models import kernels
from deixis.serving.runtime import fusion, protos
from deixis.serving.runtime.quick_start import write_quick_copy
from deixis.serving.runtime.session import Session
from deixis.serving.runtime.status import ServingError

TABLE = np.array([[1, -2], [0.5, 3]], np.float32)


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    """Calls within loops within calls, with a variable, a table from an asset, a check and a deep network."""
    folder = tmp_path_factory.mktemp("nested")
    (words := folder / "words.txt").write_text("cat\ndog\n")
    root = tf.Module()
    root.swap = tf.Variable([[0.0, 1], [1, 0]])
    root.words = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1), -1)

    @tf.function
    def network(table):
        for _ in range(41):
            table @= root.swap
        return table

    @tf.function
    def powers(row):
        tf.debugging.Assert(tf.reduce_all(row < 100), ["too large"])
        return row**3.0, row**2.0, row ** tf.constant([3.0, 1.0])

    @tf.function
    def by_row(table):
        return tf.map_fn(powers, table, fn_output_signature=(tf.float32,) * 3)

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="table")])
    def answer(table):
        outputs = dict(zip(("cubes", "squares", "mixed"), by_row(table), strict=True))
        return outputs | {"swapped": network(table), "word": root.words.lookup(tf.constant("dog"))}

    tf.saved_model.save(root, str(folder / "model"), {"answer": answer})
    words.unlink()
    return folder / "model"


def test_answers_and_refusals_are_kept(nested):
    expected = {"cubes": TABLE**3, "squares": TABLE**2, "mixed": TABLE ** [3, 1], "swapped": TABLE[:, ::-1], "word": 1}
    with closing(Session(nested, quick_start=True)) as model:
        outputs = model.predict("answer", {"table": TABLE})
        with pytest.raises(ServingError, match=r"^too large\.?$"):
            model.predict("answer", {"table": TABLE * 100})
    assert outputs.keys() == expected.keys()
    for name, output in outputs.items():
        np.testing.assert_allclose(output, expected[name], rtol=1e-6)


def test_no_call_keeps_its_passes_and_only_the_cube_is_multiplied_out(nested, tmp_path):
    before = (nested / "saved_model.pb").read_bytes()
    ops = quick_ops(nested, tmp_path)
    assert [ops[op] for op in ("PartitionedCall", "StatefulPartitionedCall", "Pow", "Square")] == [0, 0, 2, 1]
    assert (nested / "saved_model.pb").read_bytes() == before


def test_the_copy_leaves_out_the_shapes_that_functions_note(nested, tmp_path):
    def noted(model):
        graph = protos.SavedModel.FromString((model / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
        return [b"_output_shapes" in node.SerializeToString() for f in graph.library.function for node in f.node_def]

    write_quick_copy(nested, tmp_path / "copy")
    assert (any(noted(nested)), any(noted(tmp_path / "copy"))) == (True, False)


def quick_ops(model, scratch):
    write_quick_copy(model, scratch / "copy")
    graph = protos.SavedModel.FromString((scratch / "copy/saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    return Counter(
        node.op for nodes in (graph.node, *(each.node_def for each in graph.library.function)) for node in nodes
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_fused_kernels_give_what_numpy_does(tmp_path, dtype):
    def rounded(*shape):
        return tf.cast(np.random.default_rng(len(shape)).normal(0, 0.5, shape), dtype).numpy().astype(float)

    rows, kernel, bias, filters = rounded(36, 8), rounded(8, 8), rounded(8), rounded(3, 3, 8, 8)

    @tf.function(input_signature=[tf.TensorSpec([None, 8], name="rows")])
    def answer(rows):
        rows, own_kernel, own_bias, own_filters = (tf.cast(each, dtype) for each in (rows, kernel, bias, filters))
        pixels = tf.reshape(tf.pad(rows, [[0, 36 - tf.shape(rows)[0]], [0, 0]]), [1, 6, 6, 8])
        outputs = {
            "gelu": kernels.linear_gelu(rows, own_kernel, own_bias),
            "gelu_tanh": kernels.linear_gelu_tanh(rows, own_kernel, own_bias),
            "norm": kernels.layer_norm(*(tf.cast(each, tf.float32) for each in (rows, own_bias, own_bias)), 0.1),
            "softmax": kernels.softmax(rows),
            "strided": kernels.convolve(pixels, own_filters, own_bias, 2),
            "relu": kernels.convolve_relu(pixels, own_filters, own_bias, 1),
            "turned": kernels.convolve_relu(pixels, -own_filters, own_bias, 1),
            "residual": kernels.convolve_add_relu(pixels, own_filters, own_bias, pixels, 1),
            "pixels": pixels,
        }
        return {name: tf.cast(each, tf.float32) for name, each in outputs.items()}

    wide, pixels = rows @ kernel.T + bias, rows.reshape(1, 6, 6, 8)
    windows = sliding_window_view(np.pad(pixels, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    convolved = np.einsum("nyxiab,abio->nyxo", windows, filters)
    expected = {
        "gelu": wide * special.ndtr(wide),
        "gelu_tanh": wide / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (wide + 0.044715 * wide**3))),
        "norm": (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 0.1) * bias + bias,
        "softmax": special.softmax(rows, 1),
        "strided": convolved[:, 1:5:2, 1:5:2] + bias,
        "relu": np.maximum(convolved + bias, 0),
        "turned": np.maximum(bias - convolved, 0),
        "residual": np.maximum(convolved + bias + pixels, 0),
        "pixels": pixels,
    }
    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), {"answer": answer})
    tolerance = 1e-5 if dtype == "float32" else 0.03
    for quick_start in (False, True):
        with closing(Session(tmp_path / "model", quick_start)) as model:
            assert model.predict("answer", {"rows": np.zeros((0, 8), np.float32)})["norm"].shape == (0, 8)
            outputs = model.predict("answer", {"rows": np.float32(rows)})
        for name, output in outputs.items():
            np.testing.assert_allclose(output, expected[name], tolerance, tolerance, err_msg=name)
    if tf.as_dtype(dtype).as_datatype_enum in fusion.usable_types():
        assert not [op for op in quick_ops(tmp_path / "model", tmp_path) if "fusable" in op]


@pytest.mark.parametrize("file", ["saved_model.pb", "variables/variables.index"])
@pytest.mark.parametrize("content", [None, b"", b"cut off"])
def test_damage_is_reported_in_the_models_own_folder(nested, tmp_path, monkeypatch, file, content):
    folder = shutil.copytree(nested, tmp_path / "model")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    if content is None:
        (folder / file).unlink()
    else:
        (folder / file).write_bytes(content)
    with pytest.raises(ServingError) as refusal, closing(Session(folder, quick_start=True)) as model:
        model.predict("answer", {"table": TABLE})
    assert str(scratch) not in str(refusal.value)
    assert not list(scratch.iterdir())
