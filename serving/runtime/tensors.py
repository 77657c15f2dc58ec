"""NumPy arrays to and from TensorProto messages. Strings are object arrays of bytes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from deixis.serving.runtime.status import invalid

STRING = np.dtype(object)

# TensorFlow's DataType number, with NumPy's type and the TensorProto field that holds the values.
_TYPES: dict[int, tuple[np.dtype, str]] = {
    1: (np.dtype("float32"), "float_val"),
    2: (np.dtype("float64"), "double_val"),
    3: (np.dtype("int32"), "int_val"),
    4: (np.dtype("uint8"), "int_val"),
    5: (np.dtype("int16"), "int_val"),
    6: (np.dtype("int8"), "int_val"),
    7: (STRING, "string_val"),
    9: (np.dtype("int64"), "int64_val"),
    10: (np.dtype("bool"), "bool_val"),
    17: (np.dtype("uint16"), "int_val"),
    22: (np.dtype("uint32"), "uint32_val"),
    23: (np.dtype("uint64"), "uint64_val"),
}
_NUMBERS = {dtype: number for number, (dtype, _) in _TYPES.items()}
# One value may stand for a whole tensor, so a tiny message could otherwise ask for any amount of memory.
_MAX_REPEATED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Signature:
    """The type of each of a signature's inputs and outputs, by name."""

    inputs: Mapping[str, np.dtype]
    outputs: Mapping[str, np.dtype]

    @classmethod
    def from_proto(cls, definition: Any) -> "Signature":
        """From a SignatureDef message."""
        return cls(
            {name: numpy_type(tensor.dtype) for name, tensor in sorted(definition.inputs.items())},
            {name: numpy_type(tensor.dtype) for name, tensor in sorted(definition.outputs.items())},
        )


def read_signatures(definitions: Mapping[str, Any]) -> dict[str, Signature]:
    """The signatures that can be called, which leaves out the loader's own `__saved_model_init_op`."""
    return {
        name: Signature.from_proto(definition)
        for name, definition in sorted(definitions.items())
        if not name.startswith("__saved_model_")
    }


def numpy_type(number: int) -> np.dtype:
    """NumPy's type for one of TensorFlow's DataType numbers."""
    if number not in _TYPES:
        raise invalid(f"TensorFlow's data type {number} is not supported. Use float32, an integer or a string.")
    return _TYPES[number][0]


def type_number(dtype: np.dtype) -> int:
    """TensorFlow's DataType number for one of NumPy's types."""
    if dtype not in _NUMBERS:
        raise invalid(f"Arrays of {dtype} are not supported. Use float32, an integer or a string.")
    return _NUMBERS[dtype]


def type_name(dtype: np.dtype) -> str:
    """What an error calls the type."""
    return "string" if dtype == STRING else dtype.name


def as_tensor(value: Any) -> np.ndarray:
    """`value` as an array, with any kind of text as UTF-8 bytes."""
    array = np.asarray(value)
    if array.dtype.kind not in "OSU":
        return array
    # Read again as objects, since NumPy's own string types drop a value's trailing zero bytes.
    items = [item.encode() if isinstance(item, str) else item for item in np.asarray(value, STRING).flat]
    if not all(isinstance(item, bytes) for item in items):
        raise invalid("An array of objects may hold only bytes and text.")
    return np.array(items, STRING).reshape(array.shape)


def write_tensors(arrays: Mapping[str, np.ndarray], protos: Any) -> None:
    """Fills a message's map of tensors, in the typed fields that TF Serving's clients read."""
    for name, value in arrays.items():
        array, proto = as_tensor(value), protos[name]
        proto.dtype = type_number(array.dtype)
        proto.tensor_shape.SetInParent()
        for size in array.shape:
            proto.tensor_shape.dim.add(size=size)
        getattr(proto, _TYPES[proto.dtype][1]).extend(array.ravel().tolist())


def read_tensors(protos: Any) -> dict[str, np.ndarray]:
    """A message's map of tensors as arrays, by name. A malformed one raises INVALID_ARGUMENT."""
    arrays = {}
    for name, proto in protos.items():
        try:
            arrays[name] = _read_tensor(proto)
        except (ValueError, OverflowError) as error:
            raise invalid(f"The tensor {name!r} is malformed: {error}.") from error
    return arrays


def _read_tensor(proto: Any) -> np.ndarray:
    dtype = numpy_type(proto.dtype)
    shape = [dim.size for dim in proto.tensor_shape.dim]
    if proto.tensor_shape.unknown_rank or min(shape, default=0) < 0:
        raise ValueError("its shape is not fully known")
    if content := proto.tensor_content:
        if dtype == STRING:
            raise ValueError("strings belong in string_val")
        return np.frombuffer(content, dtype).reshape(shape).copy()
    values = np.array(list(getattr(proto, _TYPES[proto.dtype][1])), dtype)
    missing = math.prod(shape) - len(values)
    if missing > 0:  # As in TensorFlow, the last value fills the rest, and no value at all means zeros.
        last = values[-1] if len(values) else b"" if dtype == STRING else 0
        if missing * (dtype.itemsize + (len(last) if isinstance(last, bytes) else 0)) > _MAX_REPEATED_BYTES:
            raise ValueError(f"it has {len(values)} values for the shape {shape}")
        values = np.concatenate([values, np.repeat(np.array([last], dtype), missing)])
    return values.reshape(shape)
