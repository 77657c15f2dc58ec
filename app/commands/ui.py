"""Review, correct, export and train on a data set, or try the models, in a local page."""

import argparse
from contextlib import ExitStack
from typing import TYPE_CHECKING

from deixis.core.storage import absolute, location

if TYPE_CHECKING:
    from deixis.ui.actions import Actions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the data, the models, where things are kept, and the port."""
    add = parser.add_argument
    add(
        "data",
        metavar="DATA",
        nargs="?",
        type=location,
        help="photos, a data set in any format, or what label or audit wrote (default: drop photos later)",
    )
    add(
        "--model",
        metavar="M",
        action="append",
        default=[],
        help="a run's folder, a folder of models, a SavedModel or grpc[s]://HOST:PORT[/NAME[@VERSION]]; "
        "repeat it to add a captioner (default: those in --teach-to, else the default models)",
    )
    add("--keep-in", metavar="DIR", help="where your changes and trained models go (default: DATA/.deixis-review)")
    add(
        "--teach-to",
        metavar="DIR",
        type=location,
        help="where models that learn a word go (default: ./taught-models if it exists, else your account's data)",
    )
    add(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change a recipe key of Train; proposals heed detector.* too",
    )
    add("--port", metavar="N", type=int, default=0, help="the port on 127.0.0.1 (default: any free one)")
    add("--no-browser", action="store_true", help="only print the page's address")


def main(arguments: argparse.Namespace) -> None:
    """Prints the page's address, and serves it until Ctrl-C."""
    import signal
    import threading
    import time
    import webbrowser

    from deixis.core.progress import say
    from deixis.ui.server import listen

    with ExitStack() as cleanup:
        server, address = listen(open_actions(arguments, cleanup), arguments.port)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # To tidy up as Ctrl-C does.
        try:
            print(address, flush=True)
            say("Press Ctrl-C to stop.")
            if not arguments.no_browser:
                # Some browsers don't return until they are closed.
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            while True:
                time.sleep(1)
        except KeyboardInterrupt:
            server.drain(0)


def open_actions(arguments: argparse.Namespace, cleanup: ExitStack) -> "Actions":
    """Reads the data, and holds the review's folder until `cleanup` closes."""
    from deixis.components.examples import announce
    from deixis.core.errors import DeixisError
    from deixis.ui.actions import Actions
    from deixis.ui.models import PageModels
    from deixis.ui.review.folder import holding
    from deixis.ui.review.opening import Opened, data_at, open_data
    from deixis.ui.review.store import Review

    if wrong := next((each for each in arguments.set if "=" not in each), None):
        raise DeixisError(f"--set {wrong} is not KEY=VALUE.")
    models = PageModels(arguments.model, arguments.teach_to)
    data = arguments.data and data_at(arguments.data)
    opened = open_data(data) if data else Opened()
    announce(opened.dataset.problems)
    home = cleanup.enter_context(holding(arguments.keep_in and absolute(arguments.keep_in), data, opened))
    review = Review(opened, data, home)
    if not (data or arguments.keep_in):
        cleanup.callback(review.discard_if_only_tried)
    actions = Actions(review, models, arguments.set)
    cleanup.callback(actions.close)
    return actions
