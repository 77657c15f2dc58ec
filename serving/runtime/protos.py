"""TF Serving's and TensorFlow's protocol messages, without importing TensorFlow.

Importing any generated module of theirs runs `tensorflow/__init__.py`, which takes seconds and hundreds of
megabytes. Each such module only wraps one serialised descriptor, so this reads the descriptors from the
installed files into a pool of its own. The messages are the same on the wire, but are other Python classes.
"""

import ast
import importlib
import importlib.util
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# XLA's files are installed under other paths than their own.
_INSTALLED_UNDER = {"xla": "tensorflow/compiler/", "tsl": "tensorflow/"}
_pool = descriptor_pool.DescriptorPool()
_added: set[str] = set()


def package_folder(package: str) -> Path:
    """Where a top-level package is installed, found without importing it."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    return Path(spec.origin).parent


def _serialised_descriptor(file: str) -> bytes:
    module = _INSTALLED_UNDER.get(file.split("/")[0], "") + file.removesuffix(".proto") + "_pb2"
    package, _, rest = module.partition("/")
    if package == "google":
        return importlib.import_module(module.replace("/", ".")).DESCRIPTOR.serialized_pb
    source = ast.parse((package_folder(package) / f"{rest}.py").read_bytes())
    return next(
        ast.literal_eval(node.args[0])
        for node in ast.walk(source)
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "AddSerializedFile"
    )


def _add(file: str) -> None:
    if file not in _added:
        descriptor = descriptor_pb2.FileDescriptorProto.FromString(_serialised_descriptor(file))
        for dependency in descriptor.dependency:
            _add(dependency)
        _pool.Add(descriptor)
        _added.add(file)


def message_class(file: str, name: str) -> Any:
    """The class of the message `name` in a .proto file, given without its suffix."""
    _add(f"{file}.proto")
    return message_factory.GetMessageClass(_pool.FindFileByName(f"{file}.proto").message_types_by_name[name])


ConfigProto = message_class("tensorflow/core/protobuf/config", "ConfigProto")
RunOptions = message_class("tensorflow/core/protobuf/config", "RunOptions")
MetaGraphDef = message_class("tensorflow/core/protobuf/meta_graph", "MetaGraphDef")
SavedModel = message_class("tensorflow/core/protobuf/saved_model", "SavedModel")

_APIS = "tensorflow_serving/apis"
ModelSpec = message_class(f"{_APIS}/model", "ModelSpec")
PredictRequest = message_class(f"{_APIS}/predict", "PredictRequest")
PredictResponse = message_class(f"{_APIS}/predict", "PredictResponse")
PredictionLog = message_class(f"{_APIS}/prediction_log", "PredictionLog")
GetModelMetadataRequest = message_class(f"{_APIS}/get_model_metadata", "GetModelMetadataRequest")
GetModelMetadataResponse = message_class(f"{_APIS}/get_model_metadata", "GetModelMetadataResponse")
SignatureDefMap = message_class(f"{_APIS}/get_model_metadata", "SignatureDefMap")
GetModelStatusRequest = message_class(f"{_APIS}/get_model_status", "GetModelStatusRequest")
GetModelStatusResponse = message_class(f"{_APIS}/get_model_status", "GetModelStatusResponse")
ModelVersionStatus = message_class(f"{_APIS}/get_model_status", "ModelVersionStatus")
ModelServerConfig = message_class("tensorflow_serving/config/model_server_config", "ModelServerConfig")
