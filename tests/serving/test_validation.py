import shutil

import numpy as np
import pytest

from deixis.core.errors import DeixisError
from deixis.serving.export.validation import graph_faults, servability_faults
from deixis.serving.runtime import protos
from deixis.serving.runtime.warmup import write_warmup
from tests.serving.tiny_models import locate_inputs, save_function

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("serving")]


@pytest.fixture
def model(stand_in, tmp_path):
    return shutil.copytree(stand_in, tmp_path / "model")


def test_a_model_with_tables_loops_and_text_ops_passes(stand_in):
    assert servability_faults(stand_in) == servability_faults(stand_in, is_quick=True) == []


def test_tf_servings_own_models_use_only_listed_ops(shared_data):
    models = [graph.parent for graph in (shared_data / "serving").rglob("saved_model.pb")]
    assert [graph_faults(model) for model in models] == [[]] * 5


def test_python_inside_a_function_is_refused(tmp_path):
    import tensorflow as tf

    (reason,) = servability_faults(save_function(tmp_path, lambda x: tf.numpy_function(np.sin, [x], tf.float32)))
    assert "PyFunc" in reason


def test_xla_is_refused(tmp_path):
    (reason,) = servability_faults(save_function(tmp_path, lambda x: x + 1, jit_compile=True))
    assert "jit_compile" in reason


def test_a_ragged_output_is_refused(tmp_path):
    import tensorflow as tf

    (reason,) = servability_faults(save_function(tmp_path, lambda x: tf.RaggedTensor.from_row_lengths(x, [1, 1])))
    assert "ragged" in reason


@pytest.mark.parametrize("op", ["CudnnRNNV3", "OpFromALaterRelease"])
def test_an_op_that_a_cpu_server_lacks_is_refused(model, op):
    graph = model / "saved_model.pb"
    saved = protos.SavedModel.FromString(graph.read_bytes())
    saved.meta_graphs[0].graph_def.library.function[0].node_def.add(name="new", op=op)
    graph.write_bytes(saved.SerializeToString())
    (reason,) = servability_faults(model)
    assert op in reason


def test_every_signature_needs_a_warm_up_request_that_works(model):
    write_warmup(model, [("locate", locate_inputs(num_boxes=3)), ("spin", {"steps": np.array([1])})])
    assert servability_faults(model) == [
        "The signature 'echo' has no warm-up request.",
        "The signature 'locate' fails its warm-up request: num_boxes is more than the boxes sent.",
    ]


def test_missing_weights_are_refused(model, tmp_path):
    next((model / "variables").glob("*.data-*")).unlink()
    (reason,) = servability_faults(model)
    assert "does not load" in reason
    assert "is missing or damaged" in servability_faults(tmp_path)[0]


def test_a_trial_that_is_killed_gives_no_verdict(stand_in, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGKILL)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(DeixisError, match="was killed"):
        servability_faults(stand_in)
