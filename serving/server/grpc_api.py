"""TF Serving's PredictionService and ModelService."""

import functools
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

import grpc

from deixis.core.errors import DeixisError
from deixis.serving.runtime import protos
from deixis.serving.runtime.client import DIGEST_HEADER, HOLD_HEADER
from deixis.serving.runtime.session import DEFAULT_SIGNATURE
from deixis.serving.runtime.status import Code, ServingError, invalid
from deixis.serving.runtime.tensors import read_tensors, write_tensors
from deixis.serving.server.service import Service, Turn, expired
from deixis.serving.server.settings import ServerSettings

_MAX_ERROR_BYTES = 1_024
_NO_DEADLINE_SECONDS = 1e8  # gRPC reports the lack of a deadline as a huge one.
_CLOCK_SLACK_SECONDS = 0.25  # A caller cancels at its deadline, which comes a little before ours.
# For status calls and quick refusals while the queue is full.
_SPARE_THREADS = 8
_SPARE_CALLS = 1_024


def start_grpc(service: Service, settings: ServerSettings) -> tuple[grpc.Server, int]:
    """Starts to answer where `settings` say, and returns the running server and its port."""
    places = settings.workers + settings.max_queue
    server = grpc.server(
        ThreadPoolExecutor(places + _SPARE_THREADS, thread_name_prefix="grpc"),
        handlers=_handlers(service),
        maximum_concurrent_rpcs=places + _SPARE_CALLS,
        # With so_reuseport, a second server on the same port would silently take half of the requests.
        options=[("grpc.max_receive_message_length", settings.max_request_bytes), ("grpc.so_reuseport", 0)],
    )
    address = settings.address(settings.port)
    try:
        if settings.tls_cert and settings.tls_key:
            pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
            port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port(address)
    except RuntimeError as error:
        also = ", and that --tls-key belongs to --tls-cert" if settings.tls_cert else ""
        raise DeixisError(f"Could not listen on {address}. Check --host, that --port is free{also}.") from error
    server.start()
    return server, port


def _predict(service: Service, request: Any, context: Any) -> Any:
    def work(turn: Turn) -> Any:
        name, wanted = request.model_spec.signature_name or DEFAULT_SIGNATURE, list(request.output_filter)
        known = turn.session.signature(name).outputs
        if len(set(wanted) & set(known)) < len(wanted):
            raise invalid(f"output_filter may name each of {', '.join(known)} once, not {wanted}.")
        outputs = turn.predict(name, read_tensors(request.inputs))
        spec = {"name": request.model_spec.name, "version": {"value": turn.version}, "signature_name": name}
        response = protos.PredictResponse(model_spec=spec)
        write_tensors({key: outputs[key] for key in wanted or outputs}, response.outputs)
        return response

    timeout = seconds if (seconds := context.time_remaining()) < _NO_DEADLINE_SECONDS else None
    with service.admitted(request.model_spec, "GRPC"), service.queued(request.model_spec, work, timeout) as future:
        _hold_if_asked(service, request.model_spec, context)
        if not context.add_callback(future.cancel):  # Called when the call ends, whether in time or not.
            future.cancel()
        try:
            return future.result()
        except CancelledError:
            is_late = context.time_remaining() < _CLOCK_SLACK_SECONDS
            raise expired() if is_late else ServingError(Code.CANCELLED, "The caller has gone.") from None


def _metadata(service: Service, request: Any, context: Any) -> Any:
    if set(request.metadata_field) != {"signature_def"}:
        raise invalid("metadata_field must be 'signature_def'.")
    spec, definitions = service.metadata(request.model_spec)
    _hold_if_asked(service, spec, context)
    context.set_trailing_metadata([(DIGEST_HEADER, service.digest(spec))])
    response = protos.GetModelMetadataResponse(model_spec=spec)
    response.metadata["signature_def"].Pack(definitions)
    return response


def _hold_if_asked(service: Service, spec: Any, context: Any) -> None:
    if HOLD_HEADER in dict(context.invocation_metadata()):
        service.hold(spec)


def _status(service: Service, request: Any, context: Any) -> Any:
    return service.status(request.model_spec)


def _answer(method: Callable[..., Any], service: Service, request: Any, context: Any) -> bytes:
    try:
        if not request.HasField("model_spec"):
            raise invalid("The request has no model_spec.")
        return method(service, request, context).SerializeToString()
    except ServingError as error:
        error.__traceback__ = None  # With the future it makes a cycle, which would keep a refused photo in memory.
        context.set_code(grpc.StatusCode[error.code.name])
        context.set_details(error.message.encode()[:_MAX_ERROR_BYTES].decode(errors="ignore"))
        return b""


def _handlers(service: Service) -> list[Any]:
    def handler(method: Callable[..., Any], request_class: Any) -> Any:
        return grpc.unary_unary_rpc_method_handler(
            functools.partial(_answer, method, service), request_deserializer=request_class.FromString
        )

    prediction = {
        "Predict": handler(_predict, protos.PredictRequest),
        "GetModelMetadata": handler(_metadata, protos.GetModelMetadataRequest),
    }
    model = {"GetModelStatus": handler(_status, protos.GetModelStatusRequest)}
    return [
        grpc.method_handlers_generic_handler("tensorflow.serving.PredictionService", prediction),
        grpc.method_handlers_generic_handler("tensorflow.serving.ModelService", model),
    ]
