"""The in-process side, against TensorFlow's own Python package."""

import pickle
import shutil
from contextlib import closing

import numpy as np
import pytest

from deixis.core.errors import DeixisError
from deixis.serving.runtime import protos
from deixis.serving.runtime.c_api import op_libraries
from deixis.serving.runtime.predictor import open_model
from deixis.serving.runtime.status import Code, ServingError, plain_message
from deixis.serving.runtime.tensors import read_tensors, write_tensors
from deixis.serving.runtime.warmup import WARMUP_FILE, read_warmup, write_warmup
from tests.serving.tiny_models import locate_inputs

pytestmark = pytest.mark.xdist_group("serving")


@pytest.fixture(scope="module")
def model(stand_in):
    with closing(open_model(stand_in, "locate")) as model:
        yield model


@pytest.mark.parametrize("quick_start", [False, True])
def test_answers_match_the_python_loader(stand_in, quick_start):
    import tensorflow as tf

    loaded = tf.saved_model.load(str(stand_in))
    expected = loaded.signatures["locate"](**{name: tf.constant(x) for name, x in locate_inputs().items()})
    with closing(open_model(stand_in, "locate", quick_start)) as model:
        outputs = model.predict("locate", locate_inputs())
    assert outputs.keys() == expected.keys()
    for name, array in outputs.items():
        np.testing.assert_allclose(array, expected[name], rtol=1e-6)


def test_a_refusal_always_gives_its_cause_though_it_cancels_other_work(model):
    for _ in range(500):
        with pytest.raises(ServingError, match="Unknown image file format"):
            model.predict("locate", locate_inputs(b"no photo"), timeout=30)


@pytest.mark.parametrize("texts", [[], [b"", b"ends in zero\0", b"\xff" * 5_000]])
def test_strings_pass_through_unchanged(model, texts):
    outputs = model.predict("echo", {"texts": np.array(texts, object)})
    assert outputs["texts"].tolist() == texts
    assert outputs["lengths"].tolist() == [len(text) for text in texts]


def test_a_refusal_is_the_graphs_own_sentence(model):
    with pytest.raises(ServingError) as refusal:
        model.predict("locate", locate_inputs(num_boxes=3))
    error = pickle.loads(pickle.dumps(refusal.value))  # As between Beam's workers.
    assert (error.code, str(error)) == (Code.INVALID_ARGUMENT, "num_boxes is more than the boxes sent.")


def test_plain_words_keeps_the_first_cause_and_an_assertions_values():
    message = (
        "2 root error(s) found.\n  (0) INVALID_ARGUMENT: {{function_node __f_1}} assertion failed: "
        "[Too many boxes:] [300]\n\t [[{{node Assert}}]]\n  (1) CANCELLED: Cancelled"
    )
    assert plain_message(message) == "Too many boxes: 300"


def test_mistakes_in_opening_are_one_line(stand_in, tmp_path):
    (tmp_path / "saved_model.pb").write_text("not a graph")
    for reference, words in [
        (stand_in, "no signature 'describe', only echo, locate"),
        (tmp_path, "does not load as a SavedModel"),
        ("grpc://127.0.0.1", "HOST:PORT"),
        ("http://127.0.0.1:8501", "is not a model"),
    ]:
        with pytest.raises(DeixisError, match=words) as error:
            open_model(reference, "describe")
        assert "\n" not in str(error.value)


@pytest.mark.parametrize("quick_start", [False, True])
@pytest.mark.parametrize("name", ["saved_model.pb", "variables.index", "variables.data-00000-of-00001"])
def test_a_file_that_is_cut_short_is_named(stand_in, tmp_path, name, quick_start):
    (file,) = shutil.copytree(stand_in, tmp_path / "model").rglob(name)
    file.write_bytes(file.read_bytes()[: 2 if "data" in name else -20])
    with pytest.raises(DeixisError) as error:
        open_model(tmp_path / "model", "locate", quick_start)
    assert str(file) in str(error.value)


@pytest.mark.parametrize("suffix", [".so", ".dylib"])
def test_ops_are_found_on_linux_and_macos(tmp_path, suffix):
    (ops := tmp_path / "python" / "ops").mkdir(parents=True)
    for name in ("__init__.py", f"_normalize_ops{suffix}", f"pywrap_model{suffix}"):
        (ops / name).touch()
    assert op_libraries(tmp_path) == [ops / f"_normalize_ops{suffix}"]


def test_a_closed_model_refuses(stand_in):
    model = open_model(stand_in, "locate")
    model.close()
    model.close()
    with pytest.raises(ServingError, match="closed"):
        model.predict("locate", locate_inputs())


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=np.float32).reshape(2, 3).T / 7,
        np.array([-(2**62), 5]),
        np.array(3, np.int32),
        np.array([True, False]),
        np.zeros((1, 0, 4), np.float32),
        np.array([[b"a\0", b""]], object),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_tensors_convert_as_in_tensorflow(array):
    import tensorflow as tf
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    ours = protos.PredictRequest()
    write_tensors({"x": array}, ours.inputs)
    written = tf.make_ndarray(PredictRequest.FromString(ours.SerializeToString()).inputs["x"])
    read = read_tensors({"x": tf.make_tensor_proto(array)})["x"]
    np.testing.assert_array_equal(written, array, strict=True)
    np.testing.assert_array_equal(read, array, strict=True)


def test_one_value_fills_a_tensor_but_not_a_huge_one():
    import tensorflow as tf

    proto = tf.make_tensor_proto(1.5, shape=[2, 2])
    assert read_tensors({"x": proto})["x"].tolist() == [[1.5, 1.5], [1.5, 1.5]]
    proto.tensor_shape.dim[0].size = 10**12
    with pytest.raises(ServingError, match="'x' is malformed"):
        read_tensors({"x": proto})


def test_warm_up_requests_are_what_tf_serving_reads(tmp_path):
    import tensorflow as tf
    from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

    write_warmup(tmp_path, [("locate", locate_inputs())])
    path = tmp_path / "assets.extra" / "tf_serving_warmup_requests"
    (record,) = tf.data.TFRecordDataset(str(path)).as_numpy_iterator()
    request = PredictionLog.FromString(record).predict_log.request
    ((signature, inputs),) = read_warmup(tmp_path)
    assert request.model_spec.signature_name == signature == "locate"
    for name, array in locate_inputs().items():
        np.testing.assert_array_equal(tf.make_ndarray(request.inputs[name]), array, strict=True)
        np.testing.assert_array_equal(inputs[name], array, strict=True)

    (tmp_path / WARMUP_FILE).write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DeixisError, match="is damaged"):
        read_warmup(tmp_path)
    with pytest.raises(DeixisError, match="at most 1000"):
        write_warmup(tmp_path, [("locate", {})] * 1_001)
