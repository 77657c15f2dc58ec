"""The options and output that the commands which query a model share."""

import argparse
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from deixis.core.progress import say
from deixis.core.storage import location
from deixis.data.dataset import SPLITS, Box


def add_data_options(parser: argparse.ArgumentParser, default: str = "test, or val if the data has no test") -> None:
    """`--data`, and `--split`, whose `default` is for the help."""
    add = parser.add_argument
    add(
        "--data", metavar="PATH", type=location, nargs="+", action="extend", required=True, help="the data sets to pool"
    )
    add("--split", choices=SPLITS, help=f"the split to use (default: {default})")


def add_model_option(parser: argparse.ArgumentParser) -> None:
    """`--model`, which is None if it is left out."""
    parser.add_argument(
        "--model", metavar="M", help="a run's folder, a SavedModel, grpc[s]://HOST:PORT[/NAME[@VERSION]] or `default`"
    )


def add_json_option(parser: argparse.ArgumentParser) -> None:
    """`--json`, a flag."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_mask_options(parser: argparse.ArgumentParser) -> None:
    """`--masks` and `--mask-model`."""
    add = parser.add_argument
    add("--masks", action="store_true", help="give each box a mask from SAM, which is downloaded on first use (375 MB)")
    add("--mask-model", metavar="M", help="ask this model for the masks, such as grpc://HOST:PORT")


def wanted_masks(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments `masks` and `mask_model`, for a command with `--json` and `--plot`."""
    if (arguments.masks or arguments.mask_model) and not (arguments.json or arguments.plot):
        say("Masks are shown only by --json and --plot, so none are made.")
        return {"masks": False, "mask_model": None}
    return {"masks": arguments.masks, "mask_model": arguments.mask_model}


def add_box_options(parser: argparse.ArgumentParser) -> None:
    """`--box`, `--model`, those for masks, and `add_output_options`."""
    parser.add_argument(
        "--box", metavar="X,Y,W,H", action="append", help="a box in pixels; repeat it (default: detected boxes)"
    )
    add_model_option(parser)
    add_mask_options(parser)
    add_output_options(parser)


def add_output_options(parser: argparse.ArgumentParser) -> None:
    """`--json`, `--plot`, and those for folders and clips."""
    add_json_option(parser)
    add = parser.add_argument
    add(
        "--plot",
        metavar="FILE",
        type=location,
        help="draw into a PNG, JPEG, SVG or PDF file, or a clip into an MP4 file",
    )
    add("--csv", metavar="FILE", type=location, help="write a table with a row for each box, and print only the totals")
    add("--fps", metavar="N", type=float, help="how many frames to ask about for each second of a clip (default: 2)")
    parser.epilog = "For a folder or a clip, whatever follows -- goes to Apache Beam, if it starts with an option."


def given_boxes(arguments: argparse.Namespace) -> list[Box] | None:
    """Each `--box` in pixels, or None if there is none."""
    from deixis.data.boxes import parse_box

    return [parse_box(text) for text in arguments.box] if arguments.box else None


def box_text(box: Box) -> str:
    """In the form that `--box` takes."""
    return ",".join(f"{round(number, 1):g}" for number in box)


def print_json(results: Sequence[Any]) -> None:
    """Prints dataclasses as a JSON list."""
    print(json.dumps([dataclasses.asdict(result) for result in results], indent=1))
