import shutil
from contextlib import closing

import numpy as np
import pytest
import tensorflow as tf

from deixis.serving.runtime import protos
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


def test_only_the_network_keeps_its_passes_and_only_the_cube_is_multiplied_out(nested, tmp_path):
    before = (nested / "saved_model.pb").read_bytes()
    write_quick_copy(nested, tmp_path / "copy")
    graph = protos.SavedModel.FromString((tmp_path / "copy/saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    (called,) = (node.attr["f"].func.name for node in nodes if node.op.endswith("PartitionedCall"))
    assert "network" in called
    assert [sum(node.op == op for node in nodes) for op in ("Pow", "Square")] == [2, 1]
    assert (nested / "saved_model.pb").read_bytes() == before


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
