"""Serve models over TF Serving's protocols and plain HTTP, picking up new versions as they are published."""

import argparse
import dataclasses
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.storage import location
from deixis.serving.server.settings import ServerSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the models, and an option for each field of `ServerSettings`."""
    add = parser.add_argument
    add(
        "folders",
        nargs="*",
        type=location,
        metavar="DIR",
        help="a run's folder, a folder of models, one model's, or `default` for the built-in models",
    )
    add(
        "--config",
        type=location,
        metavar="FILE",
        help="instead of DIR: a TF Serving model config, for policies and labels",
    )
    add(
        "--upstream", metavar="URL", help="instead of DIR: serve only the plain routes, in front of grpc[s]://HOST:PORT"
    )
    add("--masks", action="store_true", help="also serve SAM, as the model `segment`")
    defaults = ServerSettings()
    add("--host", default=defaults.host, help="the address to listen on (default: %(default)s)")
    for name, meaning in {
        "port": "the gRPC port, or 0 for any free one",
        "rest_port": "the port for REST and metrics, or 0 for any free one",
        "workers": "requests that run at once",
        "max_queue": "requests that may wait; more are answered UNAVAILABLE",
        "max_request_mb": "the largest request, in MiB",
        "max_rows": "the most photos or clips in one request",
        "drain_seconds": "how long requests under way may take after SIGTERM",
    }.items():
        add(
            f"--{name.replace('_', '-')}",
            type=int,
            default=getattr(defaults, name),
            metavar="N",
            help=f"{meaning} (default: %(default)s)",
        )
    add("--no-rest", dest="rest_port", action="store_const", const=None, help="serve only gRPC, with no metrics")
    add("--tls-cert", type=Path, metavar="PEM", help="a certificate chain, to encrypt gRPC")
    add("--tls-key", type=Path, metavar="PEM", help="the certificate's private key")
    add("--builtin", action="store_true", help="never use tensorflow_model_server")


def main(arguments: argparse.Namespace) -> None:
    """Serves until a signal, with `tensorflow_model_server` if that is usable."""
    from deixis.api.defaults import default_model, is_default
    from deixis.serving.server import launch
    from deixis.serving.server.repository import WatchedConfig, config_for_folders, read_server_config
    from deixis.web.routes import plain_routes

    if sum(map(bool, (arguments.folders or arguments.masks, arguments.config, arguments.upstream))) != 1:
        raise DeixisError("Name the folders of models to serve and any --masks, or else give --config or --upstream.")
    settings = ServerSettings(
        **{each.name: getattr(arguments, each.name) for each in dataclasses.fields(ServerSettings)}
    )
    if arguments.upstream:
        launch.serve_routes(settings, plain_routes(arguments.upstream))
        return
    folders = [folder for folder in arguments.folders if not is_default(folder)]
    if len(folders) < len(arguments.folders):
        folders += [default_model(task).parent for task in ("refexp", "caption")]
    if arguments.masks:
        folders.append(default_model("segment").parent)
    config = WatchedConfig(
        lambda: read_server_config(arguments.config) if arguments.config else config_for_folders(folders)
    )
    if not arguments.builtin and (binary := launch.usable_binary(settings)):
        launch.serve_stock(binary, config, settings)
    else:
        launch.serve_builtin(config, settings, plain_routes())
