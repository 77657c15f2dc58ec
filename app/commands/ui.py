"""Try the models on your own photos, in a local page."""

import argparse
from pathlib import Path

from deixis.core.storage import absolute, location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the models and the port."""
    add = parser.add_argument
    add(
        "--model",
        metavar="M",
        action="append",
        default=[],
        help="a run's folder, a folder of models, a SavedModel or grpc[s]://HOST:PORT[/NAME[@VERSION]]; "
        "repeat it to add a captioner (default: those in --teach-to, else the default models)",
    )
    add(
        "--teach-to",
        metavar="DIR",
        type=location,
        default=Path("taught-models"),
        help="where models that learn a word are published (default: %(default)s)",
    )
    add("--port", metavar="N", type=int, default=0, help="the port on 127.0.0.1 (default: any free one)")
    add("--no-browser", action="store_true", help="only print the page's address")


def main(arguments: argparse.Namespace) -> None:
    """Prints the page's address, and serves it until Ctrl-C."""
    import threading
    import time
    import webbrowser

    from deixis.core.progress import say
    from deixis.ui.actions import Actions, starting_models
    from deixis.ui.server import listen

    teach_to = absolute(arguments.teach_to)
    actions = Actions(starting_models(arguments.model, teach_to), teach_to)
    server, address = listen(actions, arguments.port)
    print(address, flush=True)
    say("Press Ctrl-C to stop.")
    if not arguments.no_browser:
        # Some browsers don't return until they are closed.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    try:
        while True:
            time.sleep(1)
    except KeyboardInterrupt:
        server.drain(0)
