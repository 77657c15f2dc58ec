"""TF Serving's and TensorFlow's protocol messages, without the seconds and memory of importing TensorFlow.

`make protos` generates protos.binpb; protos_notice.txt credits its authors. The definitions get a pool of their own,
so these classes can live beside the official ones, and are the same on the wire.
"""

from importlib import resources
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, wrappers_pb2

_pool = descriptor_pool.DescriptorPool()
for _module in (any_pb2, wrappers_pb2):
    _pool.AddSerializedFile(_module.DESCRIPTOR.serialized_pb)
_definitions = resources.files("deixis.serving.runtime").joinpath("protos.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_definitions).file:
    _pool.Add(_file)


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"tensorflow.{name}"))


BundleEntryProto = _message("BundleEntryProto")
BundleHeaderProto = _message("BundleHeaderProto")
ConfigProto = _message("ConfigProto")
KernelList = _message("KernelList")
MetaGraphDef = _message("MetaGraphDef")
RunOptions = _message("RunOptions")
SavedModel = _message("SavedModel")

GetModelMetadataRequest = _message("serving.GetModelMetadataRequest")
GetModelMetadataResponse = _message("serving.GetModelMetadataResponse")
GetModelStatusRequest = _message("serving.GetModelStatusRequest")
GetModelStatusResponse = _message("serving.GetModelStatusResponse")
ModelServerConfig = _message("serving.ModelServerConfig")
ModelSpec = _message("serving.ModelSpec")
ModelVersionStatus = _message("serving.ModelVersionStatus")
PredictionLog = _message("serving.PredictionLog")
PredictRequest = _message("serving.PredictRequest")
PredictResponse = _message("serving.PredictResponse")
SignatureDefMap = _message("serving.SignatureDefMap")
