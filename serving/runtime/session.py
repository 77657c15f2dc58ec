"""A SavedModel loaded as TF Serving loads it: by TensorFlow's C++ loader, into a session."""

import ctypes
import math
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from deixis.core.errors import suggestion
from deixis.core.processor import usable_cores
from deixis.serving.export.card import CARD
from deixis.serving.runtime import c_api, protos
from deixis.serving.runtime.bundle import Bundle, StoredTensor, damaged
from deixis.serving.runtime.quick_start import ASSIGN, VALUE, write_quick_copy
from deixis.serving.runtime.status import Code, ServingError, invalid
from deixis.serving.runtime.tensors import Signature, as_tensor, read_signatures, read_tensors, type_name

DEFAULT_SIGNATURE = "serving_default"
_NO_OPTIMISATION = -1  # OptimizerOptions.L0
_CALLERS_THREAD = -1


class Session:
    """One loaded model. Many threads may call `predict` at once.

    Args:
        quick_start: skip the graph optimiser, which takes many seconds for each signature. On a CPU, `quick_start.py`
            does what matters of its work.
        maps_weights: with a quick start of one of our exports, use its weights where they lie: see `bundle.py`.

    Attributes:
        definitions: the model's SignatureDefMap message.
        has_independent_rows: whether a request's rows can be asked one by one, as in every model that deixis exports.
    """

    def __init__(self, folder: Path, quick_start: bool = False, maps_weights: bool = True) -> None:
        tf = c_api.library()
        self.has_independent_rows = is_ours = (folder / CARD).is_file()
        # A function that is called by name runs on one device, and a GPU has no ops for photos' bytes or text.
        self._is_rewritten = is_rewritten = quick_start and c_api.device_types() == {"CPU"}
        self._graph = tf.TF_NewGraph()
        try:
            bundle = Bundle(folder) if is_rewritten and is_ours and maps_weights else None
            with ThreadPoolExecutor(1) as beside, _as_loaded(folder, is_rewritten, bundle is None) as (loaded, keys):
                verified = beside.submit(bundle.verify, keys) if bundle else None
                self._session, meta_graph = _load(loaded, self._graph, quick_start)
        except ServingError as error:
            tf.TF_DeleteGraph(self._graph)
            raise _not_loading(folder, error) from None
        self._unload = weakref.finalize(self, _unload, self._session, self._graph, bundle)
        self._unload.atexit = False  # Other threads may still be running the model then.
        self._idle = threading.Condition()
        self._running = 0
        self._closed = False
        # A copy, since a part of a message keeps the whole graph in memory.
        self.definitions = protos.SignatureDefMap(signature_def=meta_graph.signature_def)
        self._signatures = read_signatures(self.definitions.signature_def)
        if bundle and verified and keys:
            try:
                self._assign([bundle.tensors[key] for key in keys])
                verified.result()
            except ServingError as error:
                self.close()
                raise _not_loading(folder, error) from None

    def signatures(self) -> Mapping[str, Signature]:
        """The signatures that can be called, by name."""
        return self._signatures

    def signature(self, name: str) -> Signature:
        """The signature called `name`. An unknown one raises FAILED_PRECONDITION."""
        if name not in self._signatures:
            message = f"The model has no signature {name!r}. {suggestion(name, self._signatures)}"
            raise ServingError(Code.FAILED_PRECONDITION, message)
        return self._signatures[name]

    def predict(
        self, signature: str, inputs: Mapping[str, np.ndarray], timeout: float | None = None
    ) -> dict[str, np.ndarray]:
        """Every output of `signature`, within `timeout` seconds. Declared shapes are not enforced."""
        types = self.signature(signature).inputs
        definition = self.definitions.signature_def[signature]
        arrays = read_tensors(definition.defaults) | {name: as_tensor(value) for name, value in inputs.items()}
        _check_inputs(signature, types, arrays)
        outputs = sorted(definition.outputs)
        feeds = {definition.inputs[name].name: array for name, array in arrays.items()}
        fetches = [definition.outputs[name].name for name in outputs]
        with self._in_use():
            try:
                results = self._run(feeds, fetches, timeout)
            except ServingError as error:
                if error.code != Code.CANCELLED or not self._is_rewritten:
                    raise
                # A function that fails cancels those beside it, and one of them may report first. Without a timeout
                # they run one after another, which gives the cause.
                results = self._run(feeds, fetches, None)
        return dict(zip(outputs, results, strict=True))

    def close(self) -> None:
        """Waits for running calls, then frees the model."""
        with self._idle:
            self._closed = True
            self._idle.wait_for(lambda: not self._running)
        self._unload()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._idle:
            if self._closed:
                raise ServingError(Code.UNAVAILABLE, "The model has been closed.")
            self._running += 1
        try:
            yield
        finally:
            with self._idle:
                self._running -= 1
                self._idle.notify_all()

    def _run(self, feeds: dict[str, np.ndarray], fetches: list[str], timeout: float | None) -> list[np.ndarray]:
        tf = c_api.library()
        milliseconds = 0 if timeout is None else max(1, math.ceil(timeout * 1000))
        # Handing each of a phrase's many small ops to a pool costs a third of its time. Only a pool can time out.
        pool = _CALLERS_THREAD if self._is_rewritten and timeout is None else 0
        serialised = protos.RunOptions(timeout_in_ms=milliseconds, inter_op_thread_pool=pool).SerializeToString()
        with ExitStack() as cleanup:
            options = tf.TF_NewBufferFromString(serialised, len(serialised))
            cleanup.callback(tf.TF_DeleteBuffer, options)
            fed = {name: c_api.new_tensor(array, cleanup) for name, array in feeds.items()}
            fetched = self._step(fed, fetches, [], options)
            for tensor in fetched:
                cleanup.callback(tf.TF_DeleteTensor, tensor)
            return [c_api.read_tensor(tensor) for tensor in fetched]

    def _assign(self, weights: list[StoredTensor]) -> None:
        with ExitStack() as cleanup:
            fed = {
                VALUE.format(number): c_api.tensor_over(each.content, each.dtype, each.shape, cleanup)
                for number, each in enumerate(weights)
            }
            self._step(fed, [], list(map(ASSIGN.format, range(len(weights)))))

    def _step(self, fed: dict[str, Any], fetches: list[str], targets: list[str], options: Any = None) -> Any:
        """From TF_Tensors by name, to the fetched ones, which the caller must delete."""
        tf, fetched = c_api.library(), (ctypes.c_void_p * len(fetches))()
        operations = (ctypes.c_void_p * len(targets))(*(each.operation for each in self._tensors(targets)))
        with c_api.checked(tf) as status:
            tf.TF_SessionRun(
                self._session, options,
                self._tensors(list(fed)), (ctypes.c_void_p * len(fed))(*fed.values()), len(fed),
                self._tensors(fetches), fetched, len(fetches),
                operations, len(targets), None, status,
            )  # fmt: skip
        return fetched

    def _tensors(self, names: list[str]) -> Any:
        """The graph's tensors called `operation:index`, as a C array."""
        tensors = (c_api.GraphOutput * len(names))()
        for tensor, name in zip(tensors, names, strict=True):
            operation, _, index = name.partition(":")
            tensor.operation = c_api.library().TF_GraphOperationByName(self._graph, operation.encode())
            tensor.index = int(index or 0)
            if not tensor.operation:
                raise ServingError(Code.NOT_FOUND, f"The signature names {name!r}, which the graph lacks.")
        return tensors


def _not_loading(folder: Path, error: ServingError) -> ServingError:
    return ServingError(error.code, f"{folder} does not load as a SavedModel: {_naming_the_file(error, folder)}")


def _naming_the_file(error: ServingError, folder: Path) -> str:
    """TensorFlow says that a file is cut short or fails its checksum, but not which."""
    is_named = str(folder) in str(error) and "TensorBundle at" not in str(error)  # That gives only a shard's number.
    if error.code not in (Code.OUT_OF_RANGE, Code.DATA_LOSS) or is_named:
        return str(error)
    try:
        protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
        bundle = Bundle(folder)
        bundle.verify([key for key in bundle.tensors if key.endswith("VARIABLE_VALUE")])
    except DecodeError:
        return str(damaged(folder / "saved_model.pb", error))
    except ServingError as named:
        return str(named)
    return str(damaged(" or ".join(map(str, sorted(folder.glob("variables/*.data-*")))), error))


def _check_inputs(signature: str, types: Mapping[str, np.dtype], arrays: Mapping[str, np.ndarray]) -> None:
    if arrays.keys() != types.keys():
        sent = ", ".join(sorted(arrays)) or "none"
        raise invalid(f"{signature!r} takes the inputs {', '.join(types)}, but the request has {sent}.")
    for name, dtype in types.items():
        if arrays[name].dtype != dtype:
            raise invalid(f"The input {name!r} must be {type_name(dtype)}, not {type_name(arrays[name].dtype)}.")


def _config(quick_start: bool) -> bytes:
    config = protos.ConfigProto()
    if quick_start:
        config.graph_options.optimizer_options.opt_level = _NO_OPTIMISATION
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        if "TF_NUM_INTRAOP_THREADS" not in os.environ:
            # The default number, but weights are read in parallel only when it is stated.
            config.intra_op_parallelism_threads = usable_cores()
    return config.SerializeToString()


def _load(folder: Path, graph: int, quick_start: bool) -> tuple[int, Any]:
    """The TF_Session and the MetaGraphDef of the graph tagged `serve`."""
    tf = c_api.library()
    config = _config(quick_start)
    with ExitStack() as cleanup:
        options, meta_graph = tf.TF_NewSessionOptions(), tf.TF_NewBuffer()
        cleanup.callback(tf.TF_DeleteSessionOptions, options)
        cleanup.callback(tf.TF_DeleteBuffer, meta_graph)
        with c_api.checked(tf) as status:
            tf.TF_SetConfig(options, config, len(config), status)
        tags = (ctypes.c_char_p * 1)(b"serve")
        with c_api.checked(tf) as status:
            session = tf.TF_LoadSessionFromSavedModel(
                options, None, bytes(folder), tags, len(tags), graph, meta_graph, status
            )
        return session, protos.MetaGraphDef.FromString(meta_graph.contents.read())


@contextmanager
def _as_loaded(folder: Path, is_rewritten: bool, restores: bool) -> Iterator[tuple[Path, list[str]]]:
    """The folder to give the loader, and the keys of the weights that it will leave to be fed."""
    is_pattern = re.search(r"[][*?\\]", str(folder))  # The loader would read the weights' path as one.
    if not (is_rewritten or is_pattern):
        yield folder, []
        return
    with tempfile.TemporaryDirectory() as scratch:
        stand_in, keys = Path(scratch, "model"), []
        if is_rewritten:
            keys = write_quick_copy(folder, stand_in, restores)
        else:
            stand_in.symlink_to(folder.absolute())
        try:
            yield stand_in, keys
        except ServingError as error:
            raise ServingError(error.code, str(error).replace(str(stand_in), str(folder))) from None


def _unload(session: int, graph: int, _bundle: Bundle | None) -> None:
    """The bundle is held until its weights are out of use."""
    tf = c_api.library()
    with c_api.checked(tf) as status:
        tf.TF_CloseSession(session, status)
        tf.TF_DeleteSession(session, status)
    tf.TF_DeleteGraph(graph)
