"""Write a checked phrase for each box of many photos, or a caption for each photo."""

import argparse
from typing import TYPE_CHECKING

from deixis.commands.querying import add_model_option
from deixis.core.errors import DeixisError
from deixis.core.storage import location

if TYPE_CHECKING:
    from deixis.api.bulk import Summary

MIN_CHANCE = 0.8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", metavar="PHOTOS", type=location, help="a folder of photos")
    add(
        "--boxes", metavar="DATA", type=location, help="boxes in any format that deixis reads (default: detected boxes)"
    )
    add_model_option(parser)
    add("--checker", metavar="M", help="another model, to check the phrases (default: the model's held-out listener)")
    add(
        "--min-chance",
        metavar="P",
        type=float,
        help=f"keep a phrase only if the checker gives its box this chance or more (default: {MIN_CHANCE})",
    )
    add("--captions", action="store_true", help="caption whole photos and clips instead")
    add_job_options(parser)


def add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Whatever follows -- goes to Apache Beam."
    parser.add_argument(
        "--out", metavar="DIR", type=location, required=True, help="a new folder, or an earlier run's to resume"
    )


def main(arguments: argparse.Namespace) -> None:
    min_chance = MIN_CHANCE if arguments.min_chance is None else arguments.min_chance
    if not 0 <= min_chance <= 1:
        raise DeixisError(f"--min-chance can't be {min_chance:g}. Give a number from 0 to 1.")
    if arguments.captions and (arguments.boxes or arguments.checker or arguments.min_chance is not None):
        raise DeixisError("--captions describes whole photos. Leave out --boxes, --checker and --min-chance.")

    from deixis.api.labelling import label, label_with_captions

    shared = {"model": arguments.model, "beam_options": arguments.beam_options}
    if arguments.captions:
        summary = label_with_captions(arguments.photos, arguments.out, **shared)
    else:
        checking = {"checker": arguments.checker, "min_chance": min_chance}
        summary = label(arguments.photos, arguments.out, boxes=arguments.boxes, **checking, **shared)
    print_summary(summary)


def print_summary(summary: "Summary") -> None:
    print(*filter(None, [summary.table, summary.headline, f"Report: {summary.report}"]), sep="\n\n")
