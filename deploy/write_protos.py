"""Writes serving/runtime/protos.binpb from the installed TensorFlow and tensorflow-serving-api: `make protos`."""

import importlib
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

TARGET = Path(__file__).parents[1] / "serving" / "runtime" / "protos.binpb"
MODULES = (
    "tensorflow.core.framework.kernel_def_pb2",
    "tensorflow.core.protobuf.config_pb2",
    "tensorflow.core.protobuf.saved_model_pb2",
    "tensorflow.core.protobuf.tensor_bundle_pb2",
    "tensorflow_serving.apis.get_model_metadata_pb2",
    "tensorflow_serving.apis.get_model_status_pb2",
    "tensorflow_serving.apis.prediction_log_pb2",
    "tensorflow_serving.config.model_server_config_pb2",
)


def descriptor_set() -> FileDescriptorSet:
    """The definitions behind `MODULES`, each file after those that it imports, less protobuf's own."""
    files: dict[str, FileDescriptorProto] = {}

    def add(file: Any) -> None:
        if file.name not in files and file.package != "google.protobuf":
            for dependency in file.dependencies:
                add(dependency)
            files[file.name] = FileDescriptorProto.FromString(file.serialized_pb)

    for module in MODULES:
        add(importlib.import_module(module).DESCRIPTOR)
    return FileDescriptorSet(file=files.values())


if __name__ == "__main__":
    TARGET.write_bytes(descriptor_set().SerializeToString(deterministic=True))
