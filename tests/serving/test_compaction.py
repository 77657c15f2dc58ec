import numpy as np
import tensorflow as tf

from deixis.serving.export.saved_model import compact
from deixis.serving.runtime import protos
from deixis.serving.runtime.session import Session


def ops_in(folder):
    model = protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    return [node.op for function in model.meta_graphs[0].graph_def.library.function for node in function.node_def]


def test_twins_and_unused_nodes_go_and_both_loaders_give_the_same_answers(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, None], name="table")])
    def answer(table):
        tf.range(tf.shape(table)[1])
        with tf.compat.v1.colocate_with(tf.constant(7.0)):
            total = tf.reduce_sum(table)
        rows, again, columns = (tf.shape(table)[axis] for axis in (0, 0, 1))
        noise = tf.random.uniform([8]) - tf.random.uniform([8])
        return {"area": rows * columns, "square": rows * again, "twin": rows * again, "total": total, "noise": noise}

    tf.saved_model.save(tf.Module(), str(tmp_path), {"answer": answer})
    before = ops_in(tmp_path)
    compact(tmp_path)
    after = ops_in(tmp_path)
    assert [(before.count(op), after.count(op)) for op in ("StridedSlice", "Range")] == [(4, 2), (1, 0)]

    table = np.ones((2, 3), np.float32)
    in_python = tf.saved_model.load(str(tmp_path)).signatures["answer"](table=table)
    for outputs in (in_python, Session(tmp_path, quick_start=True).predict("answer", {"table": table})):
        assert [float(outputs[name]) for name in ("area", "square", "twin", "total")] == [6, 4, 4, 6]
        assert np.any(outputs["noise"])
