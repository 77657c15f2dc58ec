"""TensorFlow's C API, from the libraries in its wheel and without its Python package."""

import ctypes
import functools
import importlib.util
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.startup import configure_libraries, muted_stderr
from deixis.serving.runtime.status import Code, ServingError, plain_message
from deixis.serving.runtime.tensors import STRING, numpy_type, type_number

_STRING_BYTES = 24  # sizeof(TF_TString)


class GraphOutput(ctypes.Structure):
    """TF_Output: one of an operation's tensors."""

    _fields_ = (("operation", c_void_p), ("index", c_int))


class Buffer(ctypes.Structure):
    """TF_Buffer: bytes that TensorFlow owns."""

    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))

    def read(self) -> bytes:
        """A copy of the buffer's bytes."""
        return ctypes.string_at(self.data, self.length)


_P = c_void_p
_FREE_NOTHING = ctypes.CFUNCTYPE(None, _P, c_size_t, _P)(lambda *_: None)
# Each function's result type, then its arguments' types.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "TF_NewStatus": (_P,),
    "TF_DeleteStatus": (None, _P),
    "TF_GetCode": (c_int, _P),
    "TF_Message": (c_char_p, _P),
    "TF_NewBufferFromString": (POINTER(Buffer), c_char_p, c_size_t),
    "TF_NewBuffer": (POINTER(Buffer),),
    "TF_DeleteBuffer": (None, _P),
    "TF_LoadLibrary": (_P, c_char_p, _P),
    "TF_GetAllRegisteredKernels": (POINTER(Buffer), _P),
    "TF_GetRegisteredKernelsForOp": (POINTER(Buffer), c_char_p, _P),
    "TF_NewGraph": (_P,),
    "TF_DeleteGraph": (None, _P),
    "TF_GraphOperationByName": (_P, _P, c_char_p),
    "TF_NewSessionOptions": (_P,),
    "TF_SetConfig": (None, _P, c_char_p, c_size_t, _P),
    "TF_DeleteSessionOptions": (None, _P),
    "TF_LoadSessionFromSavedModel": (_P, _P, _P, c_char_p, _P, c_int, _P, _P, _P),
    "TF_NewSession": (_P, _P, _P, _P),
    "TF_SessionListDevices": (_P, _P, _P),
    "TF_DeviceListCount": (c_int, _P),
    "TF_DeviceListType": (c_char_p, _P, c_int, _P),
    "TF_DeleteDeviceList": (None, _P),
    "TF_SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "TF_CloseSession": (None, _P, _P),
    "TF_DeleteSession": (None, _P, _P),
    "TF_AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "TF_NewTensor": (_P, c_int, _P, c_int, _P, c_size_t, _P, _P),
    "TF_DeleteTensor": (None, _P),
    "TF_TensorType": (c_int, _P),
    "TF_NumDims": (c_int, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_TensorData": (_P, _P),
    "TF_StringInit": (None, _P),
    "TF_StringCopy": (None, _P, c_char_p, c_size_t),
    "TF_StringDealloc": (None, _P),
    "TF_StringGetDataPointer": (_P, _P),
    "TF_StringGetSize": (c_size_t, _P),
}


def package_folder(package: str) -> Path:
    """Where a top-level package is installed, found without importing it."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    return Path(spec.origin).parent


def op_libraries(package: Path) -> list[Path]:
    """The shared libraries of ops in tensorflow-text's folder. Its wheel for macOS has .dylib files."""
    return sorted(path for path in (package / "python" / "ops").glob("_*") if path.suffix in (".so", ".dylib"))


@functools.cache
def library() -> ctypes.CDLL:
    """TensorFlow's C library, with tensorflow-text's ops registered. Calls release the interpreter's lock."""
    configure_libraries()
    with muted_stderr():  # Its greetings come before it reads TF_CPP_MIN_LOG_LEVEL.
        tf = ctypes.CDLL(str(min(package_folder("tensorflow").glob("libtensorflow_cc.*"))))
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(tf, name)
        function.restype, function.argtypes = result, arguments
    # TensorFlow remembers a library's ops under its path, so this must be the very path that
    # `import tensorflow_text` would use, links unresolved.
    for ops in op_libraries(package_folder("tensorflow_text")):
        with checked(tf) as status:
            tf.TF_LoadLibrary(bytes(ops), status)
    return tf


@contextmanager
def checked(tf: ctypes.CDLL) -> Iterator[int]:
    """Yields a TF_Status, and raises the error that a call leaves in it."""
    status = tf.TF_NewStatus()
    try:
        yield status
        if code := tf.TF_GetCode(status):
            raise ServingError(Code(code), plain_message(tf.TF_Message(status).decode(errors="replace")))
    finally:
        tf.TF_DeleteStatus(status)


@functools.cache
def device_types() -> frozenset[str]:
    """Of the devices that a session gets, such as CPU and GPU."""
    tf = library()
    with ExitStack() as cleanup:
        graph, options = tf.TF_NewGraph(), tf.TF_NewSessionOptions()
        cleanup.callback(tf.TF_DeleteGraph, graph)
        cleanup.callback(tf.TF_DeleteSessionOptions, options)
        with checked(tf) as status:
            session = tf.TF_NewSession(graph, options, status)
        status = cleanup.enter_context(checked(tf))
        cleanup.callback(tf.TF_DeleteSession, session, status)
        devices = tf.TF_SessionListDevices(session, status)
        cleanup.callback(tf.TF_DeleteDeviceList, devices)
        count = tf.TF_DeviceListCount(devices)
        return frozenset(tf.TF_DeviceListType(devices, index, status).decode() for index in range(count))


def has_kernel(op: str) -> bool:
    tf = library()
    with checked(tf) as status:
        kernels = tf.TF_GetRegisteredKernelsForOp(op.encode(), status)
    is_found = kernels.contents.length > 0
    tf.TF_DeleteBuffer(kernels)
    return is_found


def tensor_over(content: np.ndarray, dtype: int, shape: Sequence[int], cleanup: ExitStack) -> int:
    """A TF_Tensor that borrows the bytes of `content`, which must outlive whatever keeps the tensor's value."""
    tf, sizes = library(), (c_int64 * len(shape))(*shape)
    tensor = tf.TF_NewTensor(dtype, sizes, len(shape), content.ctypes.data, content.nbytes, _FREE_NOTHING, None)
    cleanup.callback(tf.TF_DeleteTensor, tensor)
    return tensor


def new_tensor(array: np.ndarray, cleanup: ExitStack) -> int:
    """A TF_Tensor with a copy of `array`, which lives until `cleanup` closes."""
    tf = library()
    is_text = array.dtype == STRING
    size = array.size * _STRING_BYTES if is_text else array.nbytes
    tensor = tf.TF_AllocateTensor(type_number(array.dtype), (c_int64 * array.ndim)(*array.shape), array.ndim, size)
    cleanup.callback(tf.TF_DeleteTensor, tensor)
    data = tf.TF_TensorData(tensor) or 0
    if is_text:
        for address, item in zip(range(data, data + size, _STRING_BYTES), array.flat, strict=True):
            tf.TF_StringInit(address)
            tf.TF_StringCopy(address, item, len(item))
            cleanup.callback(tf.TF_StringDealloc, address)  # Deleting the tensor would not free its strings.
    elif size:
        contiguous = np.ascontiguousarray(array)
        ctypes.memmove(data, contiguous.ctypes.data, size)
    return tensor


def read_tensor(tensor: Any) -> np.ndarray:
    """A copy of a TF_Tensor."""
    tf = library()
    dtype = numpy_type(tf.TF_TensorType(tensor))
    shape = [tf.TF_Dim(tensor, axis) for axis in range(tf.TF_NumDims(tensor))]
    data = tf.TF_TensorData(tensor) or 0
    if dtype == STRING:
        addresses = range(data, data + math.prod(shape) * _STRING_BYTES, _STRING_BYTES)
        items = [ctypes.string_at(tf.TF_StringGetDataPointer(at), tf.TF_StringGetSize(at)) for at in addresses]
        return np.array(items, STRING).reshape(shape)
    array = np.empty(shape, dtype)
    if array.size:
        ctypes.memmove(array.ctypes.data, data, array.nbytes)
    return array
