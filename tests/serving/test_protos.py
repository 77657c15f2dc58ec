"""The generated definitions, against the official classes in the same process."""

import runpy
from pathlib import Path

import pytest

from deixis.serving.runtime import protos

pytestmark = pytest.mark.xdist_group("serving")
UNKNOWN_FIELD = b"\xfa\xff\x03\x05later"  # Number 8191, which a later TensorFlow might define.


def test_the_generated_file_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "deploy" / "write_protos.py"))
    expected = script["descriptor_set"]()
    assert type(expected).FromString(script["TARGET"].read_bytes()) == expected, "Run `make protos`."


def test_a_request_is_the_same_on_the_wire():
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    fields = {
        "model_spec": {"name": "m", "version": {"value": 7}, "signature_name": "s"},
        "inputs": {"x": {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 2}]}, "float_val": [0.5, 2]}},
    }
    assert protos.PredictRequest(**fields).SerializeToString() == PredictRequest(**fields).SerializeToString()


def test_an_edited_saved_model_keeps_everything_else_even_unknown_fields(stand_in):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    official = SavedModel.FromString((stand_in / "saved_model.pb").read_bytes())
    official.meta_graphs[0].graph_def.node[0].MergeFromString(UNKNOWN_FIELD)
    ours = protos.SavedModel.FromString(official.SerializeToString())
    for model in (official, ours):
        model.meta_graphs[0].graph_def.node[0].name = "renamed"
    assert UNKNOWN_FIELD in ours.SerializeToString()
    assert ours.SerializeToString(deterministic=True) == official.SerializeToString(deterministic=True)
