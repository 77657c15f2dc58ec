"""What TF Serving is known to do, asked through its official stubs of whichever server is present.

With `tensorflow_model_server` on PATH that is the stock server, which listens on every interface meanwhile.
"""

import json
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import grpc
import numpy as np
import pytest

from deixis.serving.runtime.client import Client
from deixis.serving.runtime.status import ServingError
from deixis.serving.runtime.versions import publish, roll_back
from deixis.serving.server.launch import BINARY, EVERY_INTERFACE
from tests.serving.harness import assert_agreement, eventually, serve
from tests.serving.tiny_models import locate_inputs, photo_bytes, save_function

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("serving")]
DOCS = Path(__file__).parents[2] / "docs/reference/serving.md"


def available(server, name):
    try:
        with Client(server.grpc_address, name) as client:
            return {version for version, state in client.versions().items() if state == "AVAILABLE"}
    except ServingError:
        return set()


@contextmanager
def whichever_server(ready_model, *arguments):
    with serve(*arguments, *(["--host", EVERY_INTERFACE] if shutil.which(BINARY) else [])) as server:
        eventually(lambda: available(server, ready_model))
        yield server


def call(server, method, **fields):
    from tensorflow_serving.apis import (
        get_model_metadata_pb2,
        get_model_status_pb2,
        model_service_pb2_grpc,
        predict_pb2,
        prediction_service_pb2_grpc,
    )

    prediction, model = (
        prediction_service_pb2_grpc.PredictionServiceStub,
        model_service_pb2_grpc.ModelServiceStub,
    )
    stub, request = {
        "Predict": (prediction, predict_pb2.PredictRequest),
        "GetModelMetadata": (prediction, get_model_metadata_pb2.GetModelMetadataRequest),
        "GetModelStatus": (model, get_model_status_pb2.GetModelStatusRequest),
    }[method]
    with grpc.insecure_channel(server.grpc_address) as channel:
        return getattr(stub(channel), method)(request(**fields), timeout=60)


def code_of(server, method, **fields):
    with pytest.raises(grpc.RpcError) as error:
        call(server, method, **fields)
    return error.value.code().name


def floats(*values):
    return {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": len(values)}]}, "float_val": values}


@pytest.fixture(scope="module")
def theirs(shared_data, tmp_path_factory):
    """A server of TF Serving's own test models."""
    folder = shared_data / "serving"
    two = "saved_model_half_plus_two"
    labels = "version_labels { key: 'stable' value: 123 } version_labels { key: 'canary' value: 124 }"
    more = "".join(
        f"config {{ name: '{name}' base_path: '{folder / base}' model_platform: 'tensorflow' {rest} }}"
        for name, base, rest in [
            ("default", f"{two}_cpu", ""),
            ("tf2", f"{two}_tf2_cpu", ""),
            ("latest", f"{two}_2_versions", ""),
            ("latest_two", f"{two}_2_versions", "model_version_policy { latest { num_versions: 2 } }"),
            ("specific", f"{two}_2_versions", "model_version_policy { specific { versions: 123 } }"),
            ("all", f"{two}_2_versions", f"model_version_policy {{ all {{}} }} {labels}"),
        ]
    )
    text = (folder / "good_model_config.txt").read_text()
    text = text.replace("${TEST_HALF_PLUS_TWO_DIR}", str(folder / f"{two}_cpu"))
    text = text.replace("${TEST_HALF_PLUS_THREE_DIR}", str(folder / "saved_model_half_plus_three"))
    config = tmp_path_factory.mktemp("config") / "models.config"
    config.write_text(text.rstrip().removesuffix("}") + more + "}")
    with whichever_server("all", "--config", config) as server:
        yield server


@pytest.fixture(scope="module")
def models(stand_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    publish(stand_in, folder / "refexp")
    publish(save_function(tmp_path_factory.mktemp("half-plus-two"), lambda x: x / 2 + 2), folder / "changing")
    return folder


@pytest.fixture(scope="module")
def ours(models):
    with whichever_server("refexp", models) as server:
        yield server


@pytest.mark.parametrize(("name", "y"), [("half_plus_two", 3), ("tf2", 3), ("half_plus_three", 4)])
def test_predict(theirs, name, y):
    response = call(theirs, "Predict", model_spec={"name": name}, inputs={"x": floats(2)})
    assert list(response.outputs["y"].float_val) == [y]
    spec = response.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == (name, 123, "serving_default")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"model_spec": None}, "INVALID_ARGUMENT"),
        ({"model_spec": {"name": ""}}, "INVALID_ARGUMENT"),
        ({"model_spec": {"name": "all", "version_label": "nope"}}, "INVALID_ARGUMENT"),
        ({"model_spec": {"name": "nope"}}, "NOT_FOUND"),
        ({"model_spec": {"name": "latest", "version": {"value": 123}}}, "NOT_FOUND"),
        ({"model_spec": {"name": "default", "signature_name": "nope"}}, "FAILED_PRECONDITION"),
        ({"inputs": {}}, "INVALID_ARGUMENT"),
        ({"inputs": {"z": floats(2)}}, "INVALID_ARGUMENT"),
        ({"inputs": {"x": floats(2), "z": floats(2)}}, "INVALID_ARGUMENT"),
        ({"inputs": {"x": {"dtype": "DT_INT32", "int_val": [2]}}}, "INVALID_ARGUMENT"),
        ({"inputs": {"x": {"dtype": "DT_FLOAT", "tensor_content": b"odd"}}}, "INVALID_ARGUMENT"),
        ({"output_filter": ["nope"]}, "INVALID_ARGUMENT"),
        ({"output_filter": ["y", "y"]}, "INVALID_ARGUMENT"),
    ],
)
def test_predict_refusals(theirs, change, code):
    good = {"model_spec": {"name": "default"}, "inputs": {"x": floats(2)}}
    assert code_of(theirs, "Predict", **good | change) == code


@pytest.mark.parametrize(
    ("name", "versions"),
    [("latest", {124}), ("latest_two", {123, 124}), ("specific", {123}), ("all", {123, 124})],
)
def test_version_policies(theirs, name, versions):
    eventually(lambda: available(theirs, name) == versions)
    response = call(theirs, "Predict", model_spec={"name": name}, inputs={"x": floats(2)})
    assert response.model_spec.version.value == max(versions)


@pytest.mark.parametrize(("choice", "version"), [("stable", 123), ("canary", 124), ("123", 123)])
def test_choosing_a_version(theirs, choice, version):
    with Client.from_url(theirs.url(f"all@{choice}"), "unused") as client:
        assert client.prediction("", {"x": np.float32([2])}).version == version


def test_metadata(theirs, shared_data):
    from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap

    spec, signatures = {"name": "default"}, SignatureDefMap()
    response = call(theirs, "GetModelMetadata", model_spec=spec, metadata_field=["signature_def"])
    assert response.metadata["signature_def"].Unpack(signatures)
    assert signatures.signature_def["serving_default"].inputs["x"].name == "x:0"
    for fields in ([], ["nope"]):
        assert code_of(theirs, "GetModelMetadata", model_spec=spec, metadata_field=fields) == "INVALID_ARGUMENT"
    expected = json.loads((shared_data / "serving" / "half_plus_two_model_metadata.json").read_text())
    assert theirs.rest("/v1/models/default/metadata") == (200, expected)


def test_status(theirs):
    spec = {"name": "all", "version": {"value": 123}}
    (status,) = call(theirs, "GetModelStatus", model_spec=spec).model_version_status
    assert (status.version, status.state) == (123, status.AVAILABLE)
    assert code_of(theirs, "GetModelStatus") == "INVALID_ARGUMENT"
    for spec in ({"name": ""}, {"name": "nope"}, {"name": "all", "version": {"value": 7}}):
        assert code_of(theirs, "GetModelStatus", model_spec=spec) == "NOT_FOUND"
    status = {"version": "123", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert theirs.rest("/v1/models/default") == (200, {"model_version_status": [status]})


@pytest.mark.parametrize("model", ["default", "all/versions/123", "all/labels/stable"])
def test_rest_predict(theirs, model):
    path, x, y = f"/v1/models/{model}:predict", [2.0, 3, 4.0], [3, 3.5, 4]
    assert theirs.rest(path, {"instances": x}) == (200, {"predictions": y})
    assert theirs.rest(path, {"instances": [{"x": each} for each in x]}) == (200, {"predictions": y})
    assert theirs.rest(path, {"inputs": x}) == (200, {"outputs": y})


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("nope:predict", {"instances": [1.0]}, 404),
        ("default/versions/7:predict", {"instances": [1.0]}, 404),
        ("nope", None, 404),
        ("default:predict", b"{not JSON", 400),
        ("default:predict", b"[1.0]", 400),
        ("default:predict", {}, 400),
        ("default:predict", {"instances": [1.0], "inputs": [1.0]}, 400),
        ("default:predict", {"instances": []}, 400),
        ("default:predict", {"instances": [[1.0], [1.0, 2.0]]}, 400),
        ("default:predict", {"instances": ["1.0"]}, 400),
        ("default:predict", {"inputs": {"z": [1.0]}}, 400),
        ("default:predict", {"instances": [1.0], "signature_name": "nope"}, 400),
        ("default:predict", {"instances": [1.0], "signature_name": 3}, 400),
    ],
)
def test_rest_refusals(theirs, path, body, status):
    found, content = theirs.rest(f"/v1/models/{path}", body)
    assert (found, list(content)) == (status, ["error"])


@pytest.mark.parametrize(
    ("signature", "inputs"),
    [
        ("locate", {name: np.concatenate([x, x]) for name, x in locate_inputs().items()}),
        ("echo", {"texts": np.array(["café".encode(), b""], object)}),
        ("spin", {"steps": np.array([5])}),
    ],
)
def test_grpc_rest_and_in_process_answers_agree(ours, models, signature, inputs):
    assert_agreement(ours, "refexp", models / "refexp", signature, inputs)


def test_rest_wraps_only_outputs_named_bytes(ours):
    _, body = ours.rest("/v1/models/refexp:predict", {"signature_name": "echo", "instances": ["hi"]})
    assert body == {"predictions": [{"lengths": 2, "texts": "hi", "texts_bytes": {"b64": "aGk="}}]}


def test_output_filter(ours):
    texts = {"dtype": "DT_STRING", "tensor_shape": {"dim": [{"size": 1}]}, "string_val": [b"hi"]}
    spec = {"name": "refexp", "signature_name": "echo"}
    response = call(ours, "Predict", model_spec=spec, inputs={"texts": texts}, output_filter=["lengths"])
    assert {name: list(tensor.int_val) for name, tensor in response.outputs.items()} == {"lengths": [2]}


def test_a_refusal_in_the_graph_is_invalid_argument_and_is_counted(ours):
    def counts():
        page = ours.rest("/monitoring/prometheus/metrics")[1]
        names = ("request_count", "request_latency_count")
        patterns = (rf'^:tensorflow:serving:{name}\{{.*model_name="refexp".*\}} (\d+)$' for name in names)
        return np.array([sum(map(int, re.findall(pattern, page, re.MULTILINE))) for pattern in patterns])

    before = counts()
    with Client(ours.grpc_address, "refexp") as client:
        client.predict("locate", locate_inputs())
        with pytest.raises(ServingError, match=r"^num_boxes is more than the boxes sent\.$") as error:
            client.predict("locate", locate_inputs(num_boxes=3))
    assert error.value.code.name == "INVALID_ARGUMENT"
    assert (counts() - before).tolist() == [2, 1]


def test_a_push_and_a_rollback_lose_no_request(ours, models, tmp_path):
    half_plus_three = save_function(tmp_path, lambda x: x / 2 + 3)
    answers, done = [], threading.Event()
    with Client(ours.grpc_address, "changing", retries=0) as client, ThreadPoolExecutor(1) as pool:

        def keep_asking():
            while not done.wait(0.002):
                answer = client.prediction("", {"x": np.float32([2, 3, 4])})
                answers.append((answer.version, answer.outputs["y"].tolist()))

        def settle(version, states):
            eventually(lambda: asking.done() or (answers and answers[-1][0] == version and client.versions() == states))

        eventually(lambda: available(ours, "changing"))
        asking = pool.submit(keep_asking)
        try:
            settle(1, {1: "AVAILABLE"})
            publish(half_plus_three, models / "changing")
            settle(2, {1: "END", 2: "AVAILABLE"})
            roll_back(models / "changing")
            settle(1, {1: "AVAILABLE", 2: "END"})
        finally:
            done.set()
        asking.result()
    assert [answer for answer, _ in groupby(answers)] == [(1, [3, 3.5, 4]), (2, [4, 4.5, 5]), (1, [3, 3.5, 4])]


@pytest.mark.parametrize("marker", ["PredictionServiceStub(", "Client(", ":predict"])
def test_the_calls_in_the_docs(ours, tmp_path, monkeypatch, capfd, marker):
    blocks = re.findall(r"```(\w+)\n(.*?)```", DOCS.read_text(), re.DOTALL)
    ((language, code),) = [block for block in blocks if marker in block[1]]
    code = code.replace("localhost:8500", ours.grpc_address).replace("localhost:8501", ours.rest_address)
    monkeypatch.chdir(tmp_path)
    Path("photo.jpg").write_bytes(photo_bytes())
    if language == "bash":
        if not shutil.which("curl"):
            pytest.skip("curl is absent")
        subprocess.run(["sh", "-ec", code], check=True)
        scores = json.loads(capfd.readouterr().out)["predictions"][0]["scores"]
    else:
        exec(code, names := {})
        scores = names["scores"][0]
    # For "left", the stand-in takes the softmax of -x / 10, and the boxes' x are 0 and 30.
    np.testing.assert_allclose(scores, [[0.952574, 0.047426]], atol=1e-6)


def test_the_client_does_not_load_tensorflow(ours):
    code = (
        "import sys; from deixis.serving.runtime.predictor import open_model;"
        f"print(open_model('{ours.url()}', 'echo').predict('echo', {{'texts': ['hi']}})['lengths']);"
        "print('tensorflow' in sys.modules, 'libtensorflow' in open('/proc/self/maps').read())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "[2]",
        "False",
        "False",
    ]
