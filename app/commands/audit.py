"""Rank a data set's phrases that are ambiguous or point at the wrong box."""

import argparse

from deixis.commands.label import add_job_options, print_summary
from deixis.commands.querying import add_data_options, add_model_option
from deixis.core.errors import DeixisError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the data, the model and the output folder."""
    add = parser.add_argument
    add_data_options(parser, "every split")
    add_model_option(parser)
    add("--top", metavar="N", type=int, default=100, help="phrases of each fault to show in the page (default: 100)")
    add_job_options(parser)


def main(arguments: argparse.Namespace) -> None:
    """Writes `audit.csv` and the report, and prints the counts."""
    if arguments.top < 1:
        raise DeixisError(f"--top can't be {arguments.top}. Give a whole number from 1 up.")

    from deixis.api.auditing import audit

    summary = audit(
        arguments.data,
        arguments.out,
        split=arguments.split,
        model=arguments.model,
        top=arguments.top,
        beam_options=arguments.beam_options,
    )
    print_summary(summary)
