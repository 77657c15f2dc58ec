"""Rank a data set's doubtful phrases, or if it has none, its likely wrong classes and missing boxes."""

import argparse

from deixis.commands.label import add_job_options
from deixis.commands.querying import add_data_options, add_model_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the data, the model and the output folder."""
    add = parser.add_argument
    add_data_options(parser, "every split")
    add_model_option(parser)
    add("--top", metavar="N", type=int, default=100, help="rows of each fault to show in the page (default: 100)")
    add_job_options(parser)


def main(arguments: argparse.Namespace) -> None:
    """Writes `audit.csv` and the report, and prints the counts."""
    from deixis.api.auditing import audit

    given = {name: getattr(arguments, name) for name in ("split", "model", "top", "beam_options")}
    print(audit(arguments.data, arguments.out, **given))
