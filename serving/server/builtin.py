"""A server that speaks TF Serving's protocols, for machines without its binary."""

from contextlib import ExitStack

from deixis.core.progress import say
from deixis.serving.server.config import WatchedConfig
from deixis.serving.server.grpc_api import start_grpc
from deixis.serving.server.http_server import HttpServer
from deixis.serving.server.memory import configure_allocators
from deixis.serving.server.repository import Repository
from deixis.serving.server.service import Service
from deixis.serving.server.settings import ServerSettings
from deixis.serving.server.stopping import StopSignal
from deixis.serving.server.work_queue import WorkQueue


def serve(config: WatchedConfig, settings: ServerSettings) -> None:
    """Loads the models, prints the addresses, and serves until a signal comes."""
    configure_allocators()
    repository = Repository()
    repository.start(config())
    service = Service(repository, WorkQueue(settings.workers, settings.max_queue))
    stop = StopSignal()
    grpc_server, port = start_grpc(service, settings)
    with ExitStack() as draining:  # Last in, first out: gRPC is told to stop, REST drains, gRPC is awaited.
        draining.callback(grpc_server.wait_for_termination)
        try:
            rest_port = None
            if settings.rest_port is not None:
                http_server = HttpServer(service, settings, settings.rest_port)
                draining.callback(http_server.drain, settings.drain_seconds)
                rest_port = http_server.port
            print(*settings.urls(port, rest_port), sep="\n", flush=True)
            for _ in stop.polls():
                repository.update(config())
            say("Finishing the requests under way.")
        finally:
            grpc_server.stop(settings.drain_seconds)
