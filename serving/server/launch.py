"""Runs a server until a signal comes: the built-in one, or `tensorflow_model_server`, the stock binary."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.protobuf import text_encoding, text_format

from deixis.core.children import tethered
from deixis.core.errors import DeixisError
from deixis.core.files import write_text
from deixis.core.memory import configure_allocators
from deixis.core.progress import say
from deixis.serving.server.grpc_api import start_grpc
from deixis.serving.server.repository import Repository, WatchedConfig
from deixis.serving.server.rest_api import Routes, start_rest
from deixis.serving.server.service import Service
from deixis.serving.server.settings import METRICS_PATH, POLL_SECONDS, ServerSettings

BINARY = "tensorflow_model_server"
EVERY_INTERFACE = "0.0.0.0"


def serve_builtin(config: WatchedConfig, settings: ServerSettings, routes: Routes) -> None:
    """Loads the models, prints the addresses, and serves until a signal comes. It may then end the process."""
    configure_allocators()
    repository = Repository()
    repository.start(config())
    service = Service(repository, settings.workers, settings.max_queue, settings.max_rows)
    stop = _StopSignal()
    grpc_server, port = start_grpc(service, settings)
    try:
        rest = None if settings.rest_port is None else start_rest(service, settings, settings.rest_port, routes)
    except DeixisError:
        grpc_server.stop(0).wait()
        raise
    print(*settings.urls(port, rest.port if rest else None), sep="\n", flush=True)
    updater = ThreadPoolExecutor(1, thread_name_prefix="update")  # Loading a version must not delay a stop.
    update = updater.submit(lambda: None)
    try:
        for _ in stop.polls():
            if update.done():
                update.result()
                update = updater.submit(lambda: repository.update(config(), service.workers.one_at_a_time))
        say("Finishing the requests under way.")
    finally:
        deadline = time.monotonic() + settings.drain_seconds
        stopped = grpc_server.stop(settings.drain_seconds)
        if rest:
            rest.drain(settings.drain_seconds)
        stopped.wait(max(0, deadline - time.monotonic()))
    if service.unfinished or not update.done():
        os._exit(0)  # TensorFlow can't be interrupted, and Python would wait for its threads.


def serve_routes(settings: ServerSettings, routes: Routes) -> None:
    """Serves `routes` and the metrics until a signal comes, with no models of its own and no gRPC."""
    if settings.rest_port is None or settings.tls_cert:
        raise DeixisError("--upstream serves plain HTTP alone. Leave out --no-rest and the TLS options.")
    service = Service(Repository(), settings.workers, settings.max_queue)
    stop = _StopSignal()
    rest = start_rest(service, settings, settings.rest_port, routes)
    try:
        print(f"http://{settings.address(rest.port)}", flush=True)
        for _ in stop.polls():
            pass
    finally:
        rest.drain(settings.drain_seconds)


def usable_binary(settings: ServerSettings) -> str | None:
    """The binary on PATH, unless it would listen more widely than was asked: it has no option for a host."""
    binary = shutil.which(BINARY)
    if binary and settings.host != EVERY_INTERFACE:
        say(
            f"{BINARY} can only listen on every interface, so the built-in server is used. "
            f"Pass --host {EVERY_INTERFACE} to allow the stock one."
        )
        return None
    return binary


def serve_stock(binary: str, config: WatchedConfig, settings: ServerSettings) -> None:
    """Runs the binary until it ends or a signal comes, and keeps its model config file up to date."""
    port = settings.port or _free_port()
    rest_port = _free_port() if settings.rest_port == 0 else settings.rest_port
    say(f"Starting {binary}. It ignores --workers, --drain-seconds and the --max options.")
    say(f"It lacks the plain routes. For them, run: deixis serve --upstream grpc://localhost:{port} --rest-port N")
    stop = _StopSignal()
    with tempfile.TemporaryDirectory(prefix="deixis-serve-") as scratch:
        models = Path(scratch, "models.config")
        write_text(models, text_format.MessageToString(config()))
        flags = [f"--port={port}", f"--rest_api_port={rest_port or 0}", *_flags(models, settings)]
        with tethered([binary, *flags]) as child, subprocess.Popen(**child) as server:
            try:
                print(*settings.urls(port, rest_port), sep="\n", flush=True)
                for _ in stop.polls():
                    if server.poll() is not None:
                        raise DeixisError(f"{BINARY} ended with code {server.returncode}. Its log is above.")
                    if (text := text_format.MessageToString(config())) != models.read_text(encoding="utf-8"):
                        write_text(models, text)
            finally:
                server.terminate()


def _flags(models: Path, settings: ServerSettings) -> list[str]:
    """Writes the other config files beside `models`."""
    monitoring = models.with_name("monitoring.config")
    write_text(monitoring, f'prometheus_config {{ enable: true path: "{METRICS_PATH}" }}\n')
    flags = [
        f"--model_config_file={models}",
        f"--model_config_file_poll_wait_seconds={POLL_SECONDS}",
        "--allow_version_labels_for_unavailable_models=true",
        f"--monitoring_config_file={monitoring}",
    ]
    if settings.tls_cert and settings.tls_key:
        key, cert = (text_encoding.CEscape(file.read_bytes(), False) for file in (settings.tls_key, settings.tls_cert))
        tls = models.with_name("ssl.config")
        write_text(tls, f'server_key: "{key}"\nserver_cert: "{cert}"\n')
        flags.append(f"--ssl_config_file={tls}")
    return flags


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class _StopSignal:
    """Notes SIGTERM and Ctrl-C, in place of their usual effect. A second signal has its usual effect."""

    def __init__(self) -> None:
        self._heard = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._listen)

    def polls(self) -> Iterator[None]:
        """Yields once in each polling interval, until a signal comes."""
        while True:
            for _ in range(20):
                if self._heard:
                    return
                time.sleep(POLL_SECONDS / 20)
            yield

    def _listen(self, number: int, frame: object) -> None:
        self._heard = True
        signal.signal(number, signal.SIG_DFL)
