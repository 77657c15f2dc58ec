"""Withdraw a model's newest version, so that the one before it is served.

It renames version N to `withdrawn-N`, and refuses to withdraw the only one. The number is not used again while that
folder exists; rename it back to undo the rollback.
"""

import argparse

from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares which model."""
    parser.add_argument(
        "folder", type=location, metavar="DIR", help="a run's folder, a folder of models or one model's folder"
    )
    parser.add_argument("--name", help="the model, where DIR holds several")


def main(arguments: argparse.Namespace) -> None:
    """Prints the version that is now served."""
    from deixis.serving.runtime.versions import find_model, roll_back

    base = find_model(arguments.folder, arguments.name)
    print(f"{base} is back at version {roll_back(base)}.")
